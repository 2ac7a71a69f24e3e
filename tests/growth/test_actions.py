"""An action is one class and one entry in the registry."""

import shutil
from dataclasses import replace

import pytest
import torch

import ant_nas
from ant_nas.growth.actions import ACTIONS, DEEPEN
from ant_nas.growth.actions.action import Action
from ant_nas.growth.machine import Growth
from ant_nas.model.architecture import Architecture
from ant_nas.model.likelihoods import Categorical
from ant_nas.search.run.folder import RunFolder
from tests.support.data import FIXTURES, LINEAR_LEAVES, folded, problem_of
from tests.support.processes import studies_of


class Bend(Action):
    """Replaces a linear solver by a perceptron, in two widths."""

    name = "bend"

    def propose(self, leaf):
        return {str(width): Architecture(solver={"name": "mlp", "width": width}) for width in (1, 32)}

    def initialise(self, subtree, parent, sample, settings):
        assert sample(7).shape == (7, *parent.solver.in_shape)

    def edge_lengths(self, levels):
        return {"": 0}

    def reopens(self, subtree, settings):
        return []


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(ACTIONS, "bend", Bend())


def test_each_variant_of_a_new_action_is_a_trial_and_the_best_one_is_committed(here):
    settings = LINEAR_LEAVES | {"growth.actions": ["bend"]}
    result = ant_nas.run_search(data=folded(), trials=1, out="run", set=settings)
    trials = studies_of("run")["tabular/growth/0"]
    assert [(t.params["action"], t.user_attrs.get("candidate")) for t in trials[1:]] == [
        ("keep", None),
        ("bend", "bend-1"),
        ("bend", "bend-32"),
    ]
    assert RunFolder(here / "run").read_history("trial-0").decisions[-1].winner.name == "bend-32"
    assert result.model.trees[0].root.solver.spec.options["width"] == 32
    assert "bend-32" in (here / "run/report.html").read_text()


def test_a_study_that_was_half_grown_before_the_action_existed_takes_it(here, monkeypatch):
    shutil.copytree(FIXTURES / "format-1", here, dirs_exist_ok=True)
    start = Growth.__init__

    def start_with_bend(growth, plan, *arguments):
        with_bend = plan.settings.growth.model_copy(update={"actions": ("split", "bend")})
        start(
            growth, replace(plan, settings=plan.settings.model_copy(update={"growth": with_bend})), *arguments
        )

    monkeypatch.setattr(Growth, "__init__", start_with_bend)
    ant_nas.run_search(study="kinds.yaml", trials=1, out="killed-run")
    trials = studies_of("killed-run")["kinds/growth/0"]
    assert {trial.state.name for trial in trials} == {"COMPLETE"}
    assert [trial.user_attrs.get("candidate") for trial in trials[:5]] == [None] * 3 + ["bend-1", "bend-32"]


@pytest.mark.parametrize(("width", "tolerance"), [(8, 1e-4), (4, 0.5)])
def test_a_deepening_starts_as_the_leaf_that_it_replaces(width, tolerance):
    """Exactly if it has two units for each output, and otherwise as nearly as least squares can."""
    torch.manual_seed(0)
    x, likelihood = torch.randn(500, 2), Categorical(3)
    parent = Architecture(solver="linear").build((2,), likelihood)
    leaf = Architecture(edge=[{"name": "dense", "width": width}], solver="linear").build((2,), likelihood)
    DEEPEN.initialise(leaf, parent, lambda _: x, problem_of(folded()).study.settings)
    old, new = parent.route(x)[1], leaf.route(x)[1]
    assert (new - old).std() < tolerance * old.std()
