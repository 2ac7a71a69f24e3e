import pytest
from optuna.distributions import FloatDistribution

from ant_nas.config.identity import Identity
from ant_nas.config.recipes import RECIPES
from tests.support.data import folded, problem_of


@pytest.fixture
def without_sparsity():
    """The record of a run that began before `training.sparsity` existed, whose plain default is 0."""
    problem = problem_of(folded(), space={})
    record = Identity.of(problem.study, problem.data)
    del record.settings["training.sparsity"]
    return record


@pytest.mark.parametrize("same_in_other_words", [{}, {"inference": "single"}])
def test_a_key_added_since_takes_its_plain_default(without_sparsity, same_in_other_words):
    problem = problem_of(folded(), space={}, time="7m", **same_in_other_words)
    study = without_sparsity.as_begun(problem.study)
    assert problem.study.settings.training.sparsity > 0
    assert (study.space.starting_settings().training.sparsity, study.settings.time) == (0, 420)
    assert without_sparsity.differences(study, problem.data) == []


def test_asking_an_old_run_for_a_key_added_since_is_a_difference(without_sparsity):
    problem = problem_of(folded(), space={}, **{"training.sparsity": 0.3})
    assert without_sparsity.differences(without_sparsity.as_begun(problem.study), problem.data) == [
        "training.sparsity (0.0 before, 0.3 now)"
    ]


def test_neither_a_retired_knob_nor_how_optuna_prints_a_distribution_matters(monkeypatch):
    problem = problem_of(folded())
    record = Identity.of(problem.study, problem.data)
    record.settings["experimental.retired"] = 1
    monkeypatch.setattr(FloatDistribution, "__repr__", lambda _: "another way")
    monkeypatch.setitem(RECIPES["fast"]["experimental"], "balance", 0.5)
    study = record.as_begun(problem_of(folded()).study)
    assert study.settings == problem.study.settings
    assert record.differences(study, problem.data) == []
