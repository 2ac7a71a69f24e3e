"""The table in docs/architecture.md."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "ant_nas"
LAYERS = {
    "cli": set(),
    "nni": {"rich"},
    "api": {"nni", "rich"},
    "report": {"nni", "rich"},
    "search": {"nni", "rich", "matplotlib", "PIL", "optuna_dashboard"},
    "migrations": {"nni", "rich", "optuna"},
    "config": {"nni", "rich", "sqlalchemy", "optuna.storages"},
    "teaching": {"optuna", "nni", "rich"},
    "growth": {"optuna", "nni", "rich"},
    "training": {"optuna", "nni", "rich"},
    "export": {"optuna", "nni", "rich"},
    "predictor": {"optuna", "nni", "rich"},
    "data": {"optuna", "nni", "rich", "ant_nas.model.tree", "ant_nas.model.nodes", "ant_nas.model.modules"},
    "model": {"optuna", "nni", "rich", "pandas", "numpy"},
    "common": {"optuna", "nni", "rich", "torch"},
}
"""From the top down, each with what it must not import besides the layers above it."""


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = list(LAYERS)[: list(LAYERS).index(layer)]
    forbidden = tuple(f"{name}." for name in (*LAYERS[layer], *(f"ant_nas.{each}" for each in above)))
    faults = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in (PACKAGE / layer).rglob("*.py")
        for name in imports_of(path)
        if path.name != "__main__.py" and f"{name}.".startswith(forbidden)
    ]
    assert faults == []


def test_no_private_module_of_a_dependency_is_imported():
    private = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in PACKAGE.rglob("*.py")
        for name in imports_of(path)
        if "._" in name and not name.startswith("ant_nas.")
    ]
    assert private == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and those for type checkers count too. The top `__init__` imports lazily."""
    files = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    del files["ant_nas"]
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports_of(path)} & set(files)
        for module, path in files.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(files)
