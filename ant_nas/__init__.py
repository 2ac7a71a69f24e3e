"""Neural architecture search that grows Adaptive Neural Trees."""

from typing import TYPE_CHECKING

from ant_nas.common.lazy import lazy_exports
from ant_nas.migrations.modules import keep_moved_modules_importable

if TYPE_CHECKING:
    from ant_nas.api.estimators import ANTClassifier, ANTRegressor
    from ant_nas.api.growing import grow
    from ant_nas.api.model import Model, load
    from ant_nas.api.searching import SearchResult, run_search
    from ant_nas.api.trials import suggest
    from ant_nas.common.errors import InputError, SearchError
    from ant_nas.model.modules.registry import register_router, register_solver, register_transformer
    from ant_nas.predictor.explaining.explanation import Explanation

__version__ = "0.3.0"
__all__ = [
    "ANTClassifier",
    "ANTRegressor",
    "Explanation",
    "InputError",
    "Model",
    "SearchError",
    "SearchResult",
    "grow",
    "load",
    "register_router",
    "register_solver",
    "register_transformer",
    "run_search",
    "suggest",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "ant_nas.api.estimators": ["ANTClassifier", "ANTRegressor"],
        "ant_nas.api.growing": ["grow"],
        "ant_nas.api.model": ["Model", "load"],
        "ant_nas.api.searching": ["SearchResult", "run_search"],
        "ant_nas.api.trials": ["suggest"],
        "ant_nas.common.errors": ["InputError", "SearchError"],
        "ant_nas.model.modules.registry": ["register_router", "register_solver", "register_transformer"],
        "ant_nas.predictor.explaining.explanation": ["Explanation"],
    },
)

keep_moved_modules_importable()
