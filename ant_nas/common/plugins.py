"""Importing the code in which users register their own modules."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from ant_nas.common.errors import InputError


def import_plugins(plugins: Iterable[str]) -> None:
    """Import each module's name or .py file. Its folder joins `sys.path`, so workers can import it too."""
    for plugin in plugins:
        path = Path(plugin).expanduser().resolve()
        folder, name = (path.parent, path.stem) if path.suffix == ".py" else (Path.cwd(), plugin)
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        importlib.invalidate_caches()
        try:
            module = importlib.import_module(name)
        except (ImportError, SyntaxError) as error:
            raise InputError(f"The plugin {plugin} cannot be imported: {error}") from error
        if path.suffix == ".py" and Path(module.__file__ or "").resolve() != path:
            raise InputError(f"The plugin {plugin} has the name of another module, {name}. Rename the file.")
