import numpy as np
import pandas as pd
import pytest

from ant_nas.common.errors import InputError
from ant_nas.config.problem import load_problem
from ant_nas.data.splits import Splitter
from tests.support.data import blobs_frame, folded, problem_of


def parts(problem):
    return [rows.index.numpy() for rows in (problem.data.train, problem.data.validation, problem.test)]


@pytest.mark.parametrize("seed", range(20))
def test_stratified_splits_keep_proportions_and_a_row_of_every_class(seed):
    random = np.random.default_rng(seed)
    classes = np.repeat(np.arange(7), [1, 2, 3, *random.integers(5, 200, 4)])  # sorted, as many files are
    kept, held = Splitter(seed, classes).split(np.arange(len(classes)), 0.2)
    assert sorted([*kept, *held]) == list(range(len(classes)))
    assert set(classes[kept]) == set(classes)
    assert np.abs(np.bincount(classes[held], minlength=7) - 0.2 * np.bincount(classes)).max() <= 1.5


def test_fifty_rows():
    assert list(map(len, parts(problem_of(blobs_frame(50), "kind")))) == [32, 8, 10]


def test_large_data_keeps_rows_from_growth_to_rank_trees_on():
    problem = problem_of(folded(15_000))
    every = [*parts(problem), problem.data.selection.index.numpy()]
    assert list(map(len, every)) == [10_000, 1_000, 3_000, 1_000]
    assert len(np.unique(np.concatenate(every))) == 15_000


def test_the_splits_follow_their_own_seed_and_not_the_searchs():
    first, other_search, other_split = (
        parts(problem_of(folded(), **s))[2] for s in ({}, {"seed": 5}, {"split.seed": 5})
    )
    assert np.array_equal(first, other_search)
    assert not np.array_equal(first, other_split)


def test_groups_stay_together_and_are_no_feature():
    frame = blobs_frame().assign(patient=[f"p{n % 23}" for n in range(300)])
    problem = problem_of(frame, "kind", **{"split.group": "patient"})
    assert sum(frame.patient[rows].nunique() for rows in parts(problem)) == 23
    assert [column.name for column in problem.data.preprocessing.inputs.columns] == ["a", "b", "colour"]


def test_time_runs_from_training_through_validation_to_the_test():
    days = np.random.default_rng(0).integers(0, 40, 300)
    frame = blobs_frame().assign(
        day=(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).strftime("%d.%m.%Y")
    )
    train, validation, test = (
        days[rows] for rows in parts(problem_of(frame, "kind", **{"split.time": "day"}))
    )
    assert train.max() < validation.min() <= validation.max() < test.min()


def test_too_few_groups():
    with pytest.raises(InputError, match="too few groups"):
        problem_of(blobs_frame().assign(site=[0, 1] * 150), "kind", **{"split.group": "site"})


def test_given_validation_and_test_data_leave_all_rows_for_training():
    overrides = {"data": {"target": "kind"}}
    problem = load_problem(
        None, overrides, blobs_frame(), blobs_frame(40, 1).iloc[:, ::-1], blobs_frame(30, 2)
    )
    assert list(map(len, parts(problem))) == [300, 40, 30]
    with pytest.raises(
        InputError, match=r"the label 'wasps' is not among the training classes\. Did you mean 'wasp'"
    ):
        load_problem(None, overrides, blobs_frame(), None, blobs_frame().replace("wasp", "wasps"))
