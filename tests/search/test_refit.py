"""The last training of a search, on the validation rows too."""

import itertools
import json
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.api.searching import search
from ant_nas.common.budget import Budget
from ant_nas.growth.origin import load_origin
from ant_nas.training.refining import refit
from tests.support.data import QUICK_TAUGHT, Oracle, problem_of, waves

pytestmark = pytest.mark.usefixtures("here", "no_report")

OPTIONS = {"data": waves(200), "target": "y", "teacher": Oracle(), "trials": 1, "out": "run"}
OPTIONS["set"] = QUICK_TAUGHT | {"refinement.final_factor": 0, "refinement.refit_steps": 40}


def digest(folder):
    return next(folder.glob("weights-*")).name


@pytest.mark.parametrize(("steps_left", "is_refitted"), [(0, False), (20, True)])
def test_a_refit_that_the_clock_cuts_short_says_so_and_is_done_again(
    steps_left, is_refitted, here, monkeypatch
):
    """Time stands still until the refit, which finds only so many seconds, and takes one for each step."""
    now = time.time()
    budget = Budget.begin(clock=lambda: now)
    usual = refit.refit

    def late(member, data, settings, seed, own):
        nonlocal now
        now = own.deadline - steps_left
        ticks = itertools.count(now)
        return usual(member, data, settings, seed, replace(own, clock=lambda: next(ticks)))

    with monkeypatch.context() as patch:
        patch.setattr(refit, "refit", late)
        hurried = search(SearchOptions(**OPTIONS, time="1h"), budget, lambda _: None).summary["best"]
    first = digest(here / "run/best")
    assert hurried["refitted"] == is_refitted == (first != digest(here / "run/models/trial-0"))

    again = ant_nas.run_search(**OPTIONS).summary["best"]
    assert again["refitted"]
    assert digest(here / "run/best") != first
    assert again["test"] != hurried["test"]
    monkeypatch.setattr(refit, "refit", None)
    assert ant_nas.run_search(**OPTIONS).summary["best"] == again


def test_growth_goes_on_from_the_tree_that_has_not_seen_the_validation_rows():
    result = ant_nas.run_search(**OPTIONS)
    result.model.save("copy")
    problem = problem_of(waves(200), "y", grow_from="copy")
    origin = load_origin(problem.study.settings, problem.data.preprocessing).state_dict()
    torch.testing.assert_close(origin, ant_nas.load("run/models/trial-0").trees[0].state_dict())
    assert not np.allclose(result.model.predict(waves()), ant_nas.load("run/models/trial-0").predict(waves()))


def test_ctrl_c_in_the_refit_leaves_the_results_and_the_next_invocation_refits(here, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(refit, "refit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            ant_nas.run_search(**OPTIONS)
    assert json.loads((here / "run/result.json").read_text())["best"]["refitted"] is False
    assert (here / "run/trials.csv").exists()
    assert ant_nas.run_search(**OPTIONS).summary["best"]["refitted"]


def test_a_refit_remembers_the_groups_when_the_test_rows_have_a_file_of_their_own(monkeypatch):
    frame = waves(200).assign(person=np.arange(200) // 10)
    frame[:160].to_csv("train.csv", index=False)
    frame[160:].to_csv("test.csv", index=False)
    known = []
    monkeypatch.setattr(refit, "keep_uncertainty", lambda tree, scored, rows, inference: known.append(rows))
    settings = OPTIONS["set"] | {"data.test_path": "test.csv"}
    ant_nas.grow(data="train.csv", target="y", group="person", teacher=Oracle(), refit=True, set=settings)
    assert [rows.splitter().are_independent for rows in known] == [False]
