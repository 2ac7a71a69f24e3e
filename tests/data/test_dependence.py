"""Rows of one group or period are resampled together, wherever rows are resampled."""

import numpy as np
import pandas as pd
import pytest
import torch

import ant_nas
from ant_nas.common.budget import UNLIMITED
from ant_nas.config.problem import load_problem
from ant_nas.data.dependence import with_dependence
from ant_nas.data.settings import SplitSettings
from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.predictor.scoring.confidence import confidence_intervals
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.predictor.scoring.predictions import Predictions
from ant_nas.teaching.blend.boosting import Boosting
from ant_nas.teaching.blend.extra_trees import ExtraTrees
from ant_nas.teaching.blend.folds import Folds
from tests.support.data import TINY, blobs_frame, problem_of


@pytest.mark.parametrize("seed", range(12))
def test_folds_share_out_all_rows_and_part_no_group_or_moment(seed):
    random = np.random.default_rng(seed)
    keys = random.integers(random.integers(1, 30), size=random.integers(10, 200))
    splitter = Splitter(0, times=keys) if seed % 2 else Splitter(0, groups=keys)
    folds = splitter.folds(random.permutation(len(keys)), 8)
    assert sorted(np.concatenate(folds)) == list(range(len(keys)))
    assert sum(len(set(keys[fold])) for fold in folds) == len(set(keys))
    for fold in folds:
        assert set(splitter.related(fold, len(keys)).nonzero()[0]) == set(fold)


def test_an_interval_over_groups_covers_as_often_as_it_says():
    groups = np.arange(1000) // 50
    n_covering = {"grouped": 0, "by row": 0}
    for seed in range(40):
        random = np.random.default_rng(seed)
        is_wrong = random.random(1000) < random.beta(1, 3, 20)[groups]  # a quarter, over all groups
        predictions = Predictions(is_wrong * 2, np.tile([0.8, 0.1, 0.1], (1000, 1)), np.zeros(1000))
        for name, splitter in [("grouped", Splitter(0, groups=groups)), ("by row", INDEPENDENT)]:
            with pytest.MonkeyPatch.context() as patch:  # The other metrics would only take time.
                patch.setattr(
                    "ant_nas.predictor.scoring.confidence.usual_metrics", lambda *_, **__: [METRICS["error"]]
                )
                low, high = confidence_intervals(predictions, None, splitter)["error"]
            n_covering[name] += low <= 0.25 <= high
    assert n_covering["grouped"] >= 35 > 25 >= n_covering["by row"]


def people(n_people, n_each, seed=0):
    """Each person has a place of their own and an unrelated label, so nothing carries over to others."""
    random = np.random.default_rng(seed)
    person = np.arange(n_people * n_each) // n_each
    x = random.normal(size=(n_people, 3))[person] + random.normal(0, 0.01, (len(person), 3))
    labels = np.array(["ill", "well"])[person % 2]
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(person=person + 1000 * seed, state=labels)


@pytest.mark.usefixtures("here", "no_report")
def test_a_search_resamples_the_groups_of_its_own_test_file():
    options = {"data": people(30, 8), "test_data": people(10, 60, seed=1), "target": "state", "trials": 1}
    result = ant_nas.run_search(**options, set=TINY | {"split.group": "person"})
    low, high = result.summary["best"]["confidence"]["error"]
    assert high - low > 0.4  # 600 independent rows would give 0.08


@pytest.mark.parametrize("n_people", [4, 40])
@pytest.mark.parametrize("key", ["split.group", "split.time"])
def test_a_teachers_folds_score_it_on_people_that_it_has_not_seen(key, n_people):
    rows = problem_of(people(n_people + 2, 30), "state", **{key: "person"}).data.train
    torch.manual_seed(0)
    folds = Folds.draw(rows, 2)
    person = rows.index // 30
    for held, may_learn in zip(folds.held, folds.may_learn(torch.arange(len(rows)), 8), strict=True):
        assert may_learn.any()
        assert not torch.isin(person[may_learn], person[held]).any()
    for recipe in (Boosting(leaves=8, feature_share=1, rounds=15), ExtraTrees(trees=8)):
        assert folds.loss(folds.answers(recipe.fit(folds, UNLIMITED).outputs)) > 0.4


@pytest.mark.parametrize("key", ["group", "time"])
def test_the_halves_of_given_validation_data_part_no_person(key):
    given = people(50, 40, seed=1)
    overrides = {"data": {"target": "state"}, "split": {key: "person"}}
    data = load_problem(None, overrides, people(20, 5), given).data
    first, second = (set(given.person.iloc[rows.index]) for rows in (data.validation, data.selection))
    assert (len(first), len(second), first & second) == (25, 25, set())


def test_given_data_without_the_column_counts_as_independent(caplog):
    overrides = {"data": {"target": "kind"}, "split": {"group": "site"}}
    problem = load_problem(
        None, overrides, blobs_frame().assign(site=np.arange(300) % 9), None, blobs_frame()
    )
    assert problem.test.groups is None
    assert "no column 'site'" in caplog.text


@pytest.mark.usefixtures("here", "no_report")
def test_a_run_whose_validation_data_was_halved_by_row_goes_on_with_those_halves(monkeypatch):
    options = {"data": people(20, 5), "val_data": people(50, 40, seed=1), "target": "state"}
    options |= {"set": TINY | {"split.group": "person", "refinement.final_factor": 0}}
    with monkeypatch.context() as patch:
        patch.setattr(
            "ant_nas.data.preparation.with_dependence",
            lambda rows, examples, _: with_dependence(rows, examples, SplitSettings()),
        )
        ant_nas.run_search(**options, trials=1)
    assert ant_nas.run_search(**options, trials=2).summary["trials"]["complete"] == 2
