"""Intervals, tests of significance and errors by part, on rows that depend on each other."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from ant_nas.data.rows import RowNames, Rows
from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.growth import checkpoint
from ant_nas.growth.candidates import Candidate
from ant_nas.growth.machine import Growth
from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.predictor.scoring.breakdown import Breakdown
from ant_nas.predictor.scoring.confidence import confidence_intervals
from ant_nas.predictor.scoring.predictions import Predictions
from benchmarks.confidence import simulate
from tests.support.data import TINY, blobs_frame, problem_of

N = 800
ROWS = np.arange(N)


@pytest.mark.parametrize("case", ["20 groups", "time, memory 50"])
def test_intervals_cover_where_those_by_row_do_not(case):
    found = simulate(case, "error", 100)
    assert found["covered"] >= 0.9
    assert found["covered by row"] < 0.6
    assert found["withheld"] < 0.05


def test_times_hardly_widen_the_interval_of_independent_rows():
    assert simulate("independent, with times", "error", 100)["width"] < 1.15


def answers_off_by(residuals):
    return Predictions(np.zeros((N, 1)), residuals[:, None], -np.abs(residuals))


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=N)


@pytest.mark.parametrize(
    ("splitter", "scale"),
    [
        (Splitter(0, groups=ROWS % 3), 1),
        (Splitter(0, groups=np.maximum(ROWS - N + 20, 0)), 1),
        (Splitter(0, times=ROWS // 300), 1),
        (Splitter(0, times=ROWS), 1 + ROWS / 20),
    ],
    ids=["three groups", "one group and some strays", "three moments", "one long drift"],
)
def test_too_few_groups_or_periods_give_no_interval(splitter, scale):
    predictions = answers_off_by(scale * (3 + noise()))
    assert "mae" in confidence_intervals(predictions)
    assert "mae" not in confidence_intervals(predictions, None, splitter)


@pytest.mark.parametrize("key", ["groups", "times"])
def test_a_gain_that_one_group_or_period_makes_is_not_significant(key):
    def candidate(log_probs, splitter):
        return Candidate(None, log_probs=torch.tensor(log_probs), splitter=splitter)

    keep = candidate(np.zeros(N), INDEPENDENT)
    splitter = Splitter(0, **{key: ROWS // 100})
    in_one = noise() / 10 + (ROWS < 100)
    assert candidate(in_one, INDEPENDENT).beats(keep, 2)
    assert not candidate(in_one, splitter).beats(keep, 2)
    assert candidate(noise() / 10 + 1 / 8, splitter).beats(keep, 2)


def test_a_candidate_knows_its_rows_groups_also_in_another_process(tmp_path):
    problem = problem_of(
        blobs_frame().assign(site=ROWS[:300] % 20), "kind", **TINY, **{"split.group": "site"}
    )
    growth = Growth(problem.study.plan(problem.data), problem.data, seed=0)
    (proposal,) = growth.propose()
    checkpoint.save_candidate(tmp_path / "candidate", growth.evaluate(proposal))
    loaded = checkpoint.load_candidate(tmp_path / "candidate", proposal, growth.tree)
    assert loaded.splitter.groups.tolist() == problem.data.validation.groups.tolist()


def breakdown(residuals, **dependence):
    names = RowNames("data", pd.RangeIndex(N), groups=[f"g{n}" for n in range(N)], has_dates=True)
    rows = replace(Rows.of(np.zeros((N, 1)), None, FrontEnd((1,), [])), names=names, **dependence)
    return Breakdown.of(answers_off_by(residuals), rows, "test")


def test_a_group_that_is_far_worse_comes_first_and_is_named():
    residuals = noise() * np.where(ROWS % 8 == 5, 4, 1)
    found = breakdown(residuals, groups=ROWS % 8)
    assert (found.n_groups, found.groups[0].name, found.groups[0].rows) == (8, "g5", 100)
    assert found.groups[0].value == pytest.approx(np.abs(residuals[5::8]).mean())
    (warning,) = found.warnings
    assert "far worse on the group 'g5'" in warning


@pytest.mark.parametrize(
    ("residuals", "words"),
    [(noise() * (1 + ROWS / N), "the MAE goes"), (noise() + 2 * ROWS / N - 1, "less truth")],
)
def test_drift_of_the_error_or_of_the_bias_is_found(residuals, words):
    found = breakdown(residuals, times=ROWS // 10)
    assert (found.periods[0].first, found.periods[0].last) == ("1970-01-01", "1970-01-10")
    assert found.periods[-1].bias == pytest.approx(residuals[700:].mean())
    (warning,) = found.warnings
    assert words in warning


def test_errors_that_are_all_alike_seldom_get_a_warning():
    found = [breakdown(noise(seed) ** 3, groups=ROWS % 40, times=ROWS) for seed in range(40)]
    assert sum(bool(each.warnings) for each in found) <= 2


def test_of_very_many_groups_the_worst_are_listed():
    found = breakdown(noise() + 50 * (ROWS >= N - 2), groups=ROWS // 2)
    assert (found.n_groups, len(found.groups), found.groups[0].name) == (400, 100, "g399")
