"""Searching the cap too."""

import json
import shutil

import optuna
import pandas as pd
import pytest
from optuna.trial import TrialState
from sklearn.linear_model import LinearRegression, LogisticRegression

import ant_nas
from ant_nas.cli import main
from ant_nas.config.study import load_study
from ant_nas.growth.limits.axes import AXES
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.search import front
from ant_nas.search.linear import fit_linear
from ant_nas.search.policy.frontier import FrontierPlanner
from ant_nas.search.policy.ladder import choose_caps
from ant_nas.search.policy.planner import NewFinal, NewTrial, Placement, Wait
from ant_nas.search.policy.selection import frontier_points
from ant_nas.search.run.queue import results_of
from ant_nas.search.run.records import TreeKey
from tests.search.test_planner import BUDGET, LONG, entry
from tests.support.data import FRONTIER, TINY, blobs_frame, problem_of, stripes, waves
from tests.support.processes import studies_of

pytestmark = pytest.mark.xdist_group("browser")  # The report's test shares `frontier_run`.

CAPS = (100, 200, 400)


def planner(**overrides):
    return FrontierPlanner(load_study("digits", overrides).settings, BUDGET, 0, CAPS)


def test_trials_go_to_the_rungs_in_turn_and_start_from_the_nearest_cheaper_winner():
    policy = planner(time=100)
    assert policy.placement([]) == Placement(100, None)
    trials = [entry(0, 0.5, cap=100), entry(1, state=TrialState.RUNNING, cap=200)]
    assert policy.placement(trials) == Placement(400, "trial-0")
    trials = [entry(n, 1 / (n + 1), cap=CAPS[n % 3]) for n in range(4)]
    assert policy.placement(trials) == Placement(200, "trial-3")
    assert planner(trials=2).placement([]) == Placement(200, None)


def test_every_rung_gets_a_trial_and_then_its_winner_a_share_of_the_time():
    policy = planner(time=100)
    trials = [entry(n, 1 / (n + 1), cap=CAPS[n % 3], **LONG) for n in range(4)]
    assert policy.next_move(trials[:2], 1, 1) == NewTrial()
    assert policy.next_move(trials, 76, 1) == NewTrial()
    assert policy.next_move(trials, 60, 1) == NewFinal(TreeKey(3), 20)
    trials.append(entry(0, 0.1, kind="final", tree=[3, 0], cap=100))
    assert policy.next_move(trials, 50, 1) == NewFinal(TreeKey(1), 25)
    assert policy.next_move(trials, 50, 2) == NewFinal(TreeKey(1), 50)
    assert policy.next_move(trials, 6, 1) == NewFinal(TreeKey(1), 3)


def test_refinement_waits_for_a_rung_at_work_but_not_for_one_that_has_failed():
    trials = [entry(n, 0.5, cap=CAPS[n], **LONG) for n in range(2)]
    policy = planner(time=100)
    assert policy.next_move([*trials, entry(2, state=TrialState.RUNNING, cap=400)], 60, 2) == Wait()
    failed = entry(2, state=TrialState.FAIL, cap=400)
    assert policy.next_move([*trials, failed], 60, 1) == NewFinal(TreeKey(0), 30)


def test_a_point_must_be_worth_what_it_really_costs():
    points = [(0.5, 100, 90), (0.4, 200, 190), (0.3, 400, 150), (0.35, 400, 50), (0.3, 800, 700)]
    trials = [entry(n, value, cap=cap, cost=cost) for n, (value, cap, cost) in enumerate(points)]
    assert [each.label for each in frontier_points(results_of(trials))] == ["trial-2", "trial-0"]


@pytest.mark.parametrize(("measure", "top"), [("macs", None), ("n_params", 900), ("bytes", 6001)])
@pytest.mark.parametrize("is_table", [True, False])
def test_each_rung_of_the_ladder_has_a_costlier_tree_within_its_cap(measure, top, is_table):
    axis = AXES[measure]
    settings = {"frontier": measure, axis.cap: top}
    problem = problem_of(waves(60), "y", **settings) if is_table else problem_of(stripes(40), **settings)
    caps = choose_caps(problem.study, problem.data)
    layouts = [problem.study.plan(problem.data, cap=cap).layout for cap in caps]
    costs = [axis.cost(each.build(each.chain()), each.signature, "float32") for each in layouts]
    assert len(set(costs)) == 4
    assert costs == sorted(costs)
    assert all(cost <= cap for cost, cap in zip(costs, caps, strict=True))
    assert caps[-1] == top if top else layouts[-1].has_room_for_all


def test_each_point_is_a_saved_model_as_described_which_exports(frontier_run, tmp_path):
    result = frontier_run.summary
    test = waves().iloc[problem_of(waves(), "y").test.index]
    assert len(result["pareto"]) > 1
    assert result["pareto"][0]["test_metric"] == result["best"]["test"]["single"]["mae"]
    for point in result["pareto"]:
        model = ant_nas.load(frontier_run.out / point["model"])
        assert point["refitted"]
        assert model.costs["n_params"]["max_path"] == point["n_params"] <= point["cap"]
        assert model.evaluate(test)["single"]["mae"] == point["test_metric"]
        assert model.validation["single"]["mae"] == point["val_metric"]
        model.export(tmp_path / "model.c")
        assert f"{point['bytes']:,}" in (tmp_path / "model.h").read_text()


def test_trials_record_their_caps_and_parents_and_each_winner_is_refined(frontier_run):
    caps = frontier_run.summary["frontier"]["caps"]
    table = pd.read_csv(frontier_run.out / "trials.csv")
    assert list(table.cap) == caps
    assert list(table.parent.fillna("")) == ["", "trial-0", "trial-1", "trial-2"]
    studies = studies_of(frontier_run.out)
    assert [trial.user_attrs["cap"] for trial in studies["tabular/final"]] == caps
    assert {trial.params["action"] for trial in studies["tabular/growth/1"]} >= {"keep", "split"}
    history = json.loads((frontier_run.out / "models/trial-1/history.json").read_text())["history"]
    assert history["origin"]
    assert frontier_run.summary["search"]["first_trial"] == frontier_run.summary["best"]["trial"]


def test_a_frontier_resumes_on_its_own_ladder_and_tests_nothing_again(frontier_run, tmp_path, monkeypatch):
    out = shutil.copytree(frontier_run.out, tmp_path / "run")
    monkeypatch.setattr("ant_nas.search.policy.scheduler.choose_caps", None)
    monkeypatch.setattr(front, "predictions_of", None)
    monkeypatch.setattr("ant_nas.api.searching.try_to_write_report", lambda run, data: None)
    again = ant_nas.run_search(out=out, **FRONTIER).summary
    assert again | {"seconds": 0} == frontier_run.summary | {"seconds": 0}
    with pytest.raises(ant_nas.InputError, match="frontier"):
        ant_nas.run_search(out=out, **FRONTIER | {"frontier": "macs"})


@pytest.mark.usefixtures("no_report")
def test_the_terminal_shows_the_frontier(table, capsys):
    settings = [f"--set={key}={value}" for key, value in TINY.items()]
    flags = ["--frontier=bytes", "--max-bytes=2KB", "--trials=2", "--out=run"]
    assert main(["search", f"--data={table}", "--target=kind", *flags, *settings]) == 0
    result = json.loads((table.parent / "run/result.json").read_text())
    lines = capsys.readouterr().out.partition("The frontier:\n")[2].splitlines()
    cheapest = result["pareto"][-1]
    assert lines[0].split()[:3] == ["model", "cap", "bytes"]
    assert lines[1].split()[1:3] == [f"{cheapest['cap']:,}", f"{cheapest['bytes']:,}"]
    assert lines[len(result["pareto"]) + 1].startswith("a linear model")
    assert sorted(pd.read_csv("run/trials.csv").cap) == result["frontier"]["caps"][-2:]


@pytest.mark.usefixtures("no_report")
def test_an_estimator_keeps_the_frontiers_models():
    x = blobs_frame()
    y = x.pop("kind")
    estimator = ant_nas.ANTClassifier(frontier="macs", trials=1, set=TINY).fit(x, y)
    assert list(estimator.frontier_[0]["model"].predict(x)) == list(estimator.predict(x))
    with pytest.raises(ant_nas.InputError, match="needs trials or time"):
        estimator.set_params(trials=None).fit(x, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frontier": "flops"}, "macs"),
        ({"set": {"second_objective": "macs"}}, "Give one of them"),
        ({"set": {"ensemble.size": 2}}, "ensemble"),
        ({"pruner": optuna.pruners.NopPruner()}, "different caps"),
    ],
)
def test_what_cannot_go_with_a_frontier_is_refused(tmp_path, options, message):
    with pytest.raises(ant_nas.InputError, match=message):
        ant_nas.run_search(data=waves(), target="y", out=tmp_path, **{"frontier": "macs"} | options)


@pytest.mark.parametrize("frame", [waves(), blobs_frame(), blobs_frame().replace("wasp", "bee")])
def test_the_linear_model_is_scikit_learns(frame):
    data = problem_of(frame, frame.columns[-1]).data
    x, held_out = (rows.x(next(rows.chunks())).numpy() for rows in (data.train, data.validation))
    predictions = predictions_of([fit_linear(data, None)], data.validation, "single")
    if predictions.classifies:
        assert list(predictions.decisions) == list(
            LogisticRegression().fit(x, data.train.y).predict(held_out)
        )
    else:
        expected = LinearRegression().fit(x, data.train.exact_y).predict(held_out)
        assert predictions.answers == pytest.approx(expected, abs=0.05)
