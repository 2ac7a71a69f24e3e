"""--folds, --refit, and what a run says of its split."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.config import problem
from ant_nas.search import refitting
from ant_nas.search.workers import fold_runner
from tests.support.data import FRONTIER, LINEAR_LEAVES, QUICK_TAUGHT, TINY, blobs_frame, stripes, waves

pytestmark = pytest.mark.usefixtures("here", "no_report")

BRIEF = {
    "growth.max_leaves": 1,
    "growth.min_steps": 5,
    "refinement.min_steps": 20,
    "refinement.final_factor": 0,
}
SITES = blobs_frame().assign(site=[f"=site {n % 20}" for n in range(300)])
GROUPED = {"data": SITES, "target": "kind", "group": "site", "trials": 1, "out": "run", "set": TINY | BRIEF}


@pytest.fixture
def grown(monkeypatch):
    """The data that each fold's tree is given."""
    seen = []
    usual = fold_runner.fit_tree

    def fit_tree(plan, data, *arguments, **options):
        seen.append(data)
        return usual(plan, data, *arguments, **options)

    monkeypatch.setattr(fold_runner, "fit_tree", fit_tree)
    return seen


def test_folds_learn_from_neither_their_own_groups_nor_the_tests(grown):
    summary = ant_nas.run_search(**GROUPED, folds=4).summary
    splits = pd.read_csv("run/splits.csv")
    assert splits.group.tolist() == ("'" + SITES.site).tolist()
    assert splits.split.value_counts().to_dict() == summary["rows"]
    assert (splits.fold.isna() == (splits.split == "test")).all()
    for number, data in enumerate(grown, 1):
        is_hidden = (splits.fold == number) | (splits.split == "test")
        assert set(splits.group[data.real_rows.index.numpy()]) == set(splits.group[~is_hidden])
    folds = summary["folds"]
    assert (folds["method"], [each["n_groups"] for each in folds["each"]]) == ("group", [4] * 4)
    assert folds["mean"] == pytest.approx(np.mean([each["scores"]["error"] for each in folds["each"]]))


def test_folds_go_on_after_ctrl_c_and_can_be_added_to_a_finished_run(grown, monkeypatch):
    whole = ant_nas.run_search(**GROUPED | {"out": "whole"}, folds=3).summary["folds"]
    assert ant_nas.run_search(**GROUPED).summary["folds"] is None
    grown.clear()
    usual = fold_runner.measure

    def stop_in_the_second(*arguments):
        if len(grown) == 2:
            raise KeyboardInterrupt
        return usual(*arguments)

    monkeypatch.setattr(fold_runner, "measure", stop_in_the_second)
    with pytest.raises(KeyboardInterrupt):
        ant_nas.run_search(**GROUPED, folds=3)
    stopped = json.loads(Path("run/result.json").read_text())
    assert stopped["folds"]["mean"] is None
    assert "2 of the 3 folds" in stopped["warnings"][-1]
    assert ant_nas.run_search(**GROUPED, folds=3).summary["folds"] == whole
    assert len(grown) == 4


def test_a_fold_that_fails_says_why_and_leaves_no_mean(monkeypatch):
    monkeypatch.setattr(fold_runner, "measure", lambda *_: {"nll": float("nan")})
    summary = ant_nas.run_search(**GROUPED, folds=2).summary
    assert summary["folds"]["mean"] is None
    assert "Fold 2 failed: the loss became NaN" in summary["warnings"][-1]


def test_each_rolling_fold_has_a_teacher_that_knows_only_its_past(grown, monkeypatch):
    taught = []

    def teach(settings, data, *_):
        taught.append(data)
        return usual(settings, data, *_)

    usual = fold_runner.teach
    monkeypatch.setattr(fold_runner, "teach", teach)
    monkeypatch.setattr("ant_nas.teaching.teach._loses_to_a_tree", lambda *_: False)
    settings = QUICK_TAUGHT | BRIEF | {"split.time": "day", "refinement.refit_steps": 0}
    frame = waves(200).assign(day=np.arange(200))
    folds = ant_nas.run_search(data=frame, target="y", folds=2, trials=1, set=settings).summary["folds"]
    for fold, teachers, trees in zip(folds["each"], taught, grown, strict=True):
        assert fold["taught"]
        assert teachers.synthetic is None
        assert teachers.real_rows.times.max() == trees.real_rows.times.max() == fold["first"] - 1


def test_too_many_folds_are_refused_before_the_search(here):
    with pytest.raises(ant_nas.InputError, match=r"--folds 17: .* too few groups"):
        ant_nas.run_search(**GROUPED, folds=17)
    assert not (here / "run").exists()


def test_too_few_test_groups_get_a_warning_in_place_of_an_interval():
    summary = ant_nas.run_search(**GROUPED | {"data": SITES.assign(site=np.arange(300) % 10)}).summary
    assert summary["best"]["confidence"] == {}
    assert any("2 groups, which is too few" in each for each in summary["warnings"])


def test_a_users_own_splits_csv_stays(here, caplog):
    (here / "run").mkdir()
    (here / "run/splits.csv").write_text("mine")
    ant_nas.run_search(**GROUPED)
    assert (here / "run/splits.csv").read_text() == "mine"
    assert "splits.csv is not ant-nas's own" in caplog.text


def test_a_refit_learns_the_newest_rows_and_its_scores_are_from_before(here, monkeypatch):
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    frame = pd.DataFrame({"day": np.arange(500), "x": x, "y": x + noise / 3 + 2 * (np.arange(500) >= 400)})
    options = {"data": frame, "target": "y", "trials": 1, "out": "run"}
    options["set"] = LINEAR_LEAVES | {"split.time": "day", "growth.max_leaves": 1}
    before = ant_nas.run_search(**options)
    after = ant_nas.run_search(**options, refit=True)
    assert [each.summary["best"]["scored_before_refit"] for each in (before, after)] == [False, True]
    newest = [each.model.evaluate(frame[400:])["single"]["mae"] for each in (before, after)]
    assert newest[1] < 0.9 * newest[0]
    widths = [np.subtract(*each.model.predict_interval(frame)).mean() for each in (before, after)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)

    # Neither a fresh run nor one without the flag may score the model that has seen the test rows.
    fresh = ant_nas.run_search(**options | {"out": "fresh"}, refit=True)
    monkeypatch.setattr(refitting, "Refitter", None)
    for result in (after, fresh, ant_nas.run_search(**options, refit=True), ant_nas.run_search(**options)):
        assert result.summary["best"]["test"] == before.summary["best"]["test"]
        assert result.summary["best"]["scored_before_refit"]

    said = json.loads(after.model.export("model.pt2").read_text())["model"]
    assert said["sha256"] == json.loads((here / "run/best/model.json").read_text())["sha256"]
    assert said["test"]["scores"] == before.summary["best"]["test"]
    assert (said["scored_before_refit"], said["split"]["time"]) == (True, "day")


def test_a_header_says_how_the_rows_were_split_and_a_columns_name_cannot_end_its_comment():
    name = "site */ ??/"
    frame = SITES.rename(columns={"site": name})
    model = ant_nas.grow(data=frame, target="kind", group=name, set=TINY | BRIEF)
    (line,) = re.findall(r"^ \* split: (.*)", model.export("model.c").read_text(), re.MULTILINE)
    assert json.loads(line)["group"] == name
    assert "*/" not in line


def test_a_refit_takes_the_rows_of_given_files_with_their_weights(monkeypatch):
    seen = []
    usual = problem.retaught
    monkeypatch.setattr(problem, "retaught", lambda data, *rest: seen.append(data) or usual(data, *rest))
    (x, y), validation, test = stripes(40), stripes(10, seed=1), stripes(12, seed=2)
    options = {"val_data": validation, "test_data": test, "weight": np.full(40, 2.0), "set": TINY | BRIEF}
    assert ant_nas.run_search(data=(x, y), **options, trials=1, refit=True).summary["best"]["refitted"]
    rows = seen[0].real_rows
    assert (rows.inputs[rows.index].numpy() == np.concatenate([x, test[0], validation[0]])).all()
    assert rows.weights.tolist() == [2] * 40 + [1] * 22


def test_a_refitted_frontier_is_tested_before_its_refit():
    options = FRONTIER | {"trials": 2, "set": FRONTIER["set"] | BRIEF}
    result = ant_nas.run_search(**options, refit=True)
    test = options["data"].iloc[SearchOptions.among(options).problem().test.index]
    for point in result.summary["pareto"]:
        scored = ant_nas.load(result.out / f"models/trial-{point['trial']}")
        assert point["refitted"]
        assert point["test_metric"] == pytest.approx(scored.evaluate(test)["single"]["mae"])


def test_a_refit_that_overfits_grows_no_surer():
    x, noise = np.split(np.random.default_rng(0).normal(size=(2200, 9)), [8], axis=1)
    y = x[:, 0] + noise[:, 0] > 0
    settings = TINY | {
        "growth.max_leaves": 1,
        "modules.transformer.width": 64,
        "training.learning_rate": 0.05,
    }
    said = []
    for refit in (False, True):
        model = ant_nas.ANTClassifier(refit=refit, set=settings).fit(
            x[:200], y[:200], groups=np.arange(200) // 5
        )
        said.append(model.predict_proba(x[200:]).max(1).mean())
    assert said[1] != said[0]
    assert said[1] == pytest.approx(said[0], abs=0.03)


def test_a_refit_does_not_make_up_twice_for_a_drift_that_it_has_learned():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    day = np.arange(1000)
    frame = pd.DataFrame({"day": day, "x": x, "y": np.exp(x + noise / 10 + 0.6 * (day >= 800))})
    settings = LINEAR_LEAVES | {"split.time": "day", "growth.max_leaves": 1}
    model = ant_nas.grow(data=frame, target="y", refit=True, set=settings)
    assert model._preprocessing.is_compressed
    answers = model.predict(frame)
    lower, upper = model.predict_interval(frame)
    assert answers.mean() == pytest.approx(frame.y.mean(), rel=0.05)
    assert ((lower < answers) & (answers < upper)).mean() > 0.9


def test_under_a_split_by_time_the_ranking_shows_a_seasonal_column(here):
    day = np.arange(1500)
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    is_summer = (day // 300) % 2  # The validation rows, 960 to 1199, are all of one summer.
    frame = pd.DataFrame({"day": day, "x": x, "is_summer": is_summer, "y": x + 4 * is_summer + noise / 3})
    settings = LINEAR_LEAVES | {"split.time": "day", "growth.max_leaves": 1}
    ant_nas.run_search(data=frame, target="y", trials=1, out="run", set=settings)
    profile = json.loads((here / "run/models/trial-0/profile.json").read_text())
    assert list(profile["importance"]) == ["is_summer", "x"]
