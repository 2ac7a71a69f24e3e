from importlib.util import find_spec

import numpy as np
import pytest
from optuna.distributions import FloatDistribution
from safetensors.torch import load_file, save_file
from sklearn.metrics import make_scorer

import ant_nas
from ant_nas.config.identity import Identity
from ant_nas.config.recipes import RECIPES
from ant_nas.migrations.runs import resume
from tests.support.data import TINY, folded, problem_of, stripes
from tests.support.services import need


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
    assert without_sparsity.differences(study, Identity.of(study, problem.data)) == []


def test_asking_an_old_run_for_a_key_added_since_is_a_difference(without_sparsity):
    problem = problem_of(folded(), space={}, **{"training.sparsity": 0.3})
    study = without_sparsity.as_begun(problem.study)
    assert without_sparsity.differences(study, Identity.of(study, problem.data)) == [
        "training.sparsity (0.0 before, 0.3 now)"
    ]


def test_neither_a_retired_knob_nor_how_optuna_prints_a_distribution_matters(monkeypatch):
    problem = problem_of(folded())
    record = Identity.of(problem.study, problem.data)
    record.settings["experimental.retired"] = 1
    monkeypatch.setattr(FloatDistribution, "__repr__", lambda _: "another way")
    monkeypatch.setitem(RECIPES["fast"]["experimental"], "balance", 0.5)
    study, differences, _ = resume(record.model_dump(), problem_of(folded()), "the record")
    assert study.settings == problem.study.settings
    assert differences == []


@pytest.mark.usefixtures("here", "no_report")
def test_a_run_knows_its_scorer_by_what_it_scores():
    def search(power, trials):
        scorer = make_scorer(lambda truth, answers: -np.mean(np.abs(truth - answers) ** power))
        return ant_nas.run_search(data=folded(100), metric=scorer, trials=trials, set=TINY).summary

    search(power=1, trials=1)
    with pytest.raises(ant_nas.InputError, match="differ: the metric, which scores the same answers"):
        search(power=2, trials=2)
    assert search(power=1, trials=2)["trials"]["complete"] == 2


def test_a_run_knows_its_backbones_weights_by_their_content(tmp_path):
    need(find_spec("timm"), "timm")
    from tests.support.backbones import tiny_backbone

    folder = tiny_backbone(tmp_path / "backbone")

    def problem(file):
        return problem_of(stripes(20), backbone=str(folder), backbone_weights=str(tmp_path / file))

    weights = load_file(folder / "model.safetensors")
    for file in ("first.safetensors", "moved.safetensors"):
        save_file(weights, tmp_path / file)
    begun = problem("first.safetensors")
    record = Identity.of(begun.study, begun.data, begun.drawn_test).model_dump()
    assert resume(record, problem("moved.safetensors"), "the record")[1] == []
    problem("first.safetensors")  # This is what the process now has in its cache.
    save_file({name: tensor + 1 for name, tensor in weights.items()}, tmp_path / "first.safetensors")
    assert resume(record, problem("first.safetensors"), "the record")[1] == ["the backbone's weights"]
