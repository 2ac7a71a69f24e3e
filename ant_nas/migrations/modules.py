"""The earlier names of private modules. What a release pickled imports them by those names."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "ant_nas.data.image_encoding": "ant_nas.data.images.encoding",
    "ant_nas.model.embeddings": "ant_nas.model.modules.embeddings",
    "ant_nas.model.layers": "ant_nas.model.modules.layers",
    "ant_nas.model.part": "ant_nas.model.modules.part",
    "ant_nas.model.routers": "ant_nas.model.modules.routers",
    "ant_nas.model.solvers": "ant_nas.model.modules.solvers",
    "ant_nas.model.spec": "ant_nas.model.modules.spec",
    "ant_nas.predictor.explanation": "ant_nas.predictor.explaining.explanation",
    "ant_nas.predictor.store": "ant_nas.predictor.storing.store",
}


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(_MOVED[module.__name__])


def keep_moved_modules_importable() -> None:
    sys.meta_path.append(_MovedModules())
