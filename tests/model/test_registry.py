"""Names that an earlier release left to users, and that a built-in module has now."""

import pytest
from torch import nn

import ant_nas
from ant_nas.model.modules import registry
from tests.support.data import TINY, folded


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    registry.names("solver")
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))


def own_solver(shape, n_outputs):
    return nn.Linear(shape[0], n_outputs)


@pytest.mark.parametrize("name", ["pooled", "terms"])
def test_a_users_module_keeps_a_name_that_has_since_been_built_in(tmp_path, name):
    built_in = registry.factory("solver", name)
    ant_nas.register_solver(name)(own_solver)
    model = ant_nas.grow(data=folded(100), set=TINY | {"modules.solver": name})
    assert name in str(model)
    model.save(tmp_path)
    assert ant_nas.load(tmp_path).predict(folded(5)) == pytest.approx(model.predict(folded(5)))

    registry._factories["solver", name] = built_in
    with pytest.raises(ant_nas.InputError, match=f"the solver '{name}' from {__name__}.*--plugin"):
        ant_nas.load(tmp_path)


def test_a_worker_that_imports_the_built_in_modules_late_keeps_the_users():
    built_in = registry.factory("solver", "pooled")
    registry.restore([("solver", "pooled", own_solver)])
    ant_nas.register_solver("pooled")(built_in)
    assert registry.factory("solver", "pooled") is own_solver
