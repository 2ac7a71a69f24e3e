"""Runs that an earlier release finished or was killed in, and a C program that was written against it."""

import logging
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import make_scorer

import ant_nas
from ant_nas.cli import main
from ant_nas.teaching import built_in
from tests.support.compilers import call
from tests.support.processes import studies_of
from tests.support.stored import copy_fixtures, result_of, resumed, words_of

CROPS = ["beans", "rye", "wheat"]
NEW_TEACHER = "Training a teacher"


@pytest.fixture(autouse=True)
def _stored(here, caplog):
    copy_fixtures("format-2", here)
    caplog.set_level(logging.INFO, "ant_nas")


def hits(estimator, x, y):
    return float((estimator.predict(x) == y).mean())


def assert_reports(out):
    assert main(["report", out]) == 0
    assert "<svg" in Path(out, "report.html").read_text("utf-8")


def with_a_second_trial(out, **options):
    """A finished run reports, gives its results again, and goes on. Return what it says in the end."""
    before = result_of(out)
    assert_reports(out)
    again = resumed(out, trials=1, **options).summary
    assert (again["rows"], again["trials"]) == (before["rows"], before["trials"])
    assert again["best"]["models"] == before["best"]["models"]
    assert again["best"]["refitted"] == before["best"]["refitted"]
    for name, score in before["best"]["test"]["single"].items():
        assert again["best"]["test"]["single"][name] == pytest.approx(score, abs=1e-4), name
    after = resumed(out, trials=2, **options).summary
    assert after["trials"]["complete"] + after["trials"]["pruned"] == 2
    return after


def test_a_run_that_was_killed_while_its_teacher_trained_trains_one(monkeypatch):
    # The run has fixed its settings, so none of them can make the training brief.
    fit = built_in.fit_teacher
    monkeypatch.setattr(
        built_in, "fit_teacher", lambda rows, inputs, _, budget: fit(rows, inputs, 0.2, budget)
    )
    assert studies_of("killed-teacher-run")["plots"] == []
    result = resumed("killed-teacher-run", study="plots.yaml", trials=1)
    assert result.summary["trials"]["complete"] == 1
    assert result.summary["teacher"]["synthetic_rows"] > 0
    assert result.model.labels == ant_nas.load("killed-teacher-run/teacher").labels == CROPS


def test_a_run_that_was_killed_in_its_refit_is_refitted(caplog):
    scored = ant_nas.load("killed-refit-run/models/trial-0").predict_proba("plots.csv")
    assert ant_nas.load("killed-refit-run").predict_proba("plots.csv") == pytest.approx(scored)
    result = resumed("killed-refit-run", study="plots.yaml", trials=1)
    assert result.summary["trials"]["complete"] == 1
    assert (result.summary["best"]["models"], result.summary["best"]["refitted"]) == (
        ["models/trial-0"],
        True,
    )
    assert result.model.predict_proba("plots.csv") != pytest.approx(scored, abs=1e-4)
    assert NEW_TEACHER not in caplog.text


def test_a_run_that_was_killed_in_mid_halving_ends_its_round_and_then_refines_a_tree_at_length(caplog):
    """Three of its five trees have had the first round. Of the two in the second, one is unfinished."""
    out = "killed-halving-run"
    before = studies_of(out)["halving/final"]
    assert [trial.state.name for trial in before] == ["COMPLETE"] * 4 + ["RUNNING"]
    result = resumed(out, study="halving.yaml")
    assert result.summary["trials"]["complete"] == 5
    assert result.model.evaluate("stripes.npz")["single"]["error"] < 0.2
    assert "damaged" not in caplog.text

    finals = studies_of(out)["halving/final"]
    assert [trial.state.name for trial in finals] == ["COMPLETE"] * 6
    assert finals[4].params == before[4].params
    winner = finals[5].params["trial"]
    refined = pd.read_csv(f"{out}/trials.csv", index_col="trial").final_val_nll.dropna()
    assert refined.to_dict() == {winner: pytest.approx(finals[5].value)}, "a round is no final refinement"


@pytest.mark.parametrize(
    ("out", "scorer"),
    [("lambda-run", make_scorer(lambda truth, found: (truth == found).mean())), ("function-run", hits)],
    ids=["lambda", "function"],
)
def test_a_run_that_a_python_scorer_ranked_goes_on_with_it(out, scorer):
    summary = with_a_second_trial(out, study="plots.yaml", teacher="none", metric=scorer)
    scores = summary["best"]["test"]["single"]
    assert scores[summary["metric"]] == pytest.approx(1 - scores["error"])
    complete = pd.read_csv(f"{out}/trials.csv").query("state == 'complete'")
    assert list(complete.val_metric) == pytest.approx(list(1 - complete.val_error))


def test_a_taught_run_that_was_split_by_group_goes_on_with_its_rows_and_its_teacher(caplog):
    before = result_of("grouped-run")["teacher"]
    after = with_a_second_trial("grouped-run", study="farms.yaml")["teacher"]
    assert after["synthetic_rows"] == before["synthetic_rows"]
    for split in ("validation", "test"):
        assert after[split]["nll"] == pytest.approx(before[split]["nll"], abs=1e-4)
    assert NEW_TEACHER not in caplog.text


def test_a_run_whose_teacher_was_dropped_goes_on_without_one(caplog):
    summary = with_a_second_trial("dropped-teacher-run", study="line.yaml")
    assert (summary["teacher"], summary["best"]["refitted"]) == (None, False)
    assert not Path("dropped-teacher-run/teacher").exists()
    assert NEW_TEACHER not in caplog.text


def test_a_taught_run_goes_on_when_its_options_are_spelled_otherwise():
    assert resumed("killed-refit-run", study="plots.yaml", trials=1, teacher="auto").summary["teacher"]


@pytest.mark.parametrize("out", ["killed-refit-run", "grouped-run"])
def test_another_model_in_an_earlier_runs_best_is_not_adopted(out):
    shutil.rmtree(f"{out}/best")
    shutil.copytree("dropped-teacher-run/best", f"{out}/best")
    with pytest.raises(ant_nas.InputError, match="a model that this run did not write"):
        ant_nas.run_search(out=out, study="farms.yaml" if out == "grouped-run" else "plots.yaml", trials=1)


def test_a_c_program_compiles_against_a_new_export_and_prints_what_it_did(here):
    folder = here / "c-program"
    for model, name in [("table-model", "model.c"), ("image-model", "picture.c")]:
        assert main(["export", str(folder / model), "--output", str(folder / name)]) == 0
    sources = ["main.c", "model.c", "picture.c"]
    call(folder, "gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", *sources, "-lm", "-o", "main")
    expected = words_of((folder / "output.txt").read_text())
    assert words_of(call(folder, folder / "main")) == pytest.approx(expected, abs=1e-4)
