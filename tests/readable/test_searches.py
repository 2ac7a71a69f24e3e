"""Readable trees in a search, together with a teacher, groups, folds, a refit and a frontier."""

import json

import numpy as np
import pandas as pd
import pytest

import ant_nas
from ant_nas.cli import main
from tests.readable.by_hand import Reader
from tests.readable.tables import with_target
from tests.support.data import QUICK_TEACHER, Oracle, waves
from tests.support.docs import commands

pytestmark = pytest.mark.usefixtures("here", "no_report")
QUICK = QUICK_TEACHER | {"growth.max_leaves": 3}


def test_a_taught_search_is_refitted_resumes_and_is_still_its_text():
    frame, _ = with_target("two classes", n=400)
    options = {"data": frame.assign(branch=np.arange(400) % 40), "target": "y", "group": "branch"}
    options |= {"max_terms": 4, "metric": "f1", "class_weight": "balanced", "out": "run", "set": QUICK}
    first = ant_nas.run_search(trials=1, **options)
    assert first.summary["best"]["refitted"]
    result = ant_nas.run_search(trials=2, folds=2, refit=True, **options)
    summary = result.summary
    assert summary["trials"]["complete"] == 2
    assert summary["best"]["terms"]["max_path"] <= 4
    assert summary["best"]["scored_before_refit"]
    assert summary["folds"]["mean"] > 0.6
    assert summary["teacher"]["test"]["f1"] > 0.6
    assert ant_nas.load("run/teacher").evaluate(frame)["single"]["error"] < 0.2
    assert set(summary["best"]["settings"]) >= {"training.term_penalty", "training.synthetic_share"}
    assert "training.learning_rate" not in summary["best"]["settings"]
    reader = Reader(repr(result.model))
    by_hand = np.array([reader.answer(row) for row in frame.to_dict("records")])
    assert by_hand == pytest.approx(result.model.predict_proba(frame), abs=1e-5)
    growth = [name for name in result.study._storage.get_all_studies() if "growth" in name.study_name]
    assert len(growth) == 2


def test_a_frontier_shows_what_each_term_buys():
    options = {"data": waves(), "target": "y", "teacher": Oracle(), "set": QUICK}
    summary = ant_nas.run_search(frontier="terms", max_terms=5, trials=5, out="run", **options).summary
    assert summary["frontier"]["caps"] == [1, 2, 3, 4, 5]
    points = summary["pareto"][::-1]
    assert [point["terms"] for point in points] == [1, 2, 3, 4, 5]
    assert points[-1]["test_metric"] < 0.6 * points[0]["test_metric"]
    assert summary["frontier"]["linear"]["terms"] == 4
    assert summary["frontier"]["linear"]["test_metric"] > points[-1]["test_metric"]


def test_an_estimators_intervals_cover_new_rows():
    frame, new = waves(1500), waves(1000, seed=1)
    estimator = ant_nas.ANTRegressor(max_terms=5, teacher="none", set={"growth.max_leaves": 4})
    lower, upper = estimator.fit(frame.drop(columns="y"), frame.y).predict_interval(new.drop(columns="y"))
    assert ((lower <= new.y) & (new.y <= upper)).mean() == pytest.approx(0.9, abs=0.04)


def test_the_guide(here, capsys):
    frame, _ = with_target("two classes", n=300)
    frame.rename(columns={"y": "churn"}).to_csv("customers.csv", index=False)
    brief = ["--trials=2", "--teacher=none", "--set=growth.max_leaves=2"]
    for words in commands("readable.md"):
        assert main(words + brief * (words[0] == "search")) == 0
    printed = capsys.readouterr().out
    assert repr(ant_nas.load("runs/customers")) in printed
    assert "terms a path" in printed
    assert "  pushed the log-odds of " in printed
    assert json.loads((here / "runs/each-term/result.json").read_text())["frontier"]["measure"] == "terms"
    assert any(name.startswith("push@") for name in pd.read_csv("reasons.csv"))
