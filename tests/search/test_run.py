"""Whole searches in this process."""

import json
import math
import shutil
from types import SimpleNamespace

import optuna
import pandas as pd
import pytest
import torch
from filelock import FileLock
from optuna.trial import TrialState

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import joined
from ant_nas.common.budget import UNLIMITED
from ant_nas.search import results
from ant_nas.search.policy.planner import Wait
from ant_nas.search.policy.scheduler import Scheduler
from ant_nas.search.run import database
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.workers import payload
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job
from ant_nas.training import failures
from tests.support.data import QUICK, TINY, blobs_frame, problem_of, stripes
from tests.support.processes import assert_whole, studies_of

pytestmark = pytest.mark.usefixtures("no_report")


def search(out, settings=None, **options):
    options = {"data": blobs_frame(), "target": "kind", "trials": 2} | options
    return ant_nas.run_search(out=out, set=TINY | (settings or {}), **options)


@pytest.fixture
def moved(table_run, tmp_path):
    return shutil.copytree(table_run.out, tmp_path / "moved {here} 100% ?#")


def test_the_folder_has_the_results_and_they_describe_the_saved_model(table_run):
    result, table = (
        json.loads((table_run.out / "result.json").read_text()),
        pd.read_csv(table_run.out / "trials.csv"),
    )
    best = result["best"]
    assert result == table_run.summary
    assert (result["format"], result["study"], result["task"]) == (1, "tabular", "classification")
    assert result["trials"] == {"complete": 2, "pruned": 0, "failed": 0}
    assert best["val_nll"]["single"] == table[["val_nll", "final_val_nll"]].min(axis=None)
    assert best["params"]["router"] == table.router[best["trial"]]
    assert list(table.budget_effort) == [1, 1]

    problem, model = problem_of(blobs_frame(), "kind"), ant_nas.load(table_run.out / "best")
    assert best["test"] == model.evaluate(blobs_frame().iloc[problem.test.index])
    assert best["test"]["single"]["error"] < 0.1
    assert (best["leaves"], best["n_params"], best["macs"]) == (
        len(model.trees[0].leaves()),
        *model.costs.values(),
    )


def test_every_candidate_is_a_trial_of_its_trees_study(table_run):
    studies = assert_whole(table_run.out, 2)
    assert list(studies) == ["tabular", "tabular/final", "tabular/growth/0", "tabular/growth/1"]
    decisions = json.loads((table_run.out / "models/trial-0/history.json").read_text())["history"][
        "decisions"
    ]
    attempts = [
        (d["step"], a["action"], a["nll"], dict(a["curve"])) for d in decisions for a in d["attempts"]
    ]
    assert [
        (t.params["step"], t.params["action"], t.value, t.intermediate_values)
        for t in studies["tabular/growth/0"]
    ] == attempts
    assert studies["tabular/growth/0"][2].params == {"step": 1, "leaf": 1, "action": "split"}
    assert max(studies["tabular"][0].intermediate_values) == 100


def test_the_same_seed_gives_the_same_model_and_another_seed_does_not(table_run, tmp_path):
    def weights(result):
        return next((result.out / "best").glob("*.safetensors")).read_bytes()

    assert (
        weights(search(tmp_path / "same"))
        == weights(table_run)
        != weights(search(tmp_path / "other", seed=1))
    )


def test_the_test_split_steers_nothing_and_is_scored_once(tmp_path, monkeypatch):
    calls, predict = [], results.predictions_of_both
    monkeypatch.setattr(
        results, "predictions_of_both", lambda trees, rows: calls.append(len(rows)) or predict(trees, rows)
    )
    true, false = blobs_frame(33, 1), blobs_frame(33, 1).assign(kind="ant")
    first, again, other = (
        search(tmp_path / out, test_data=test).summary["best"]
        for out, test in [("a", true), ("a", true), ("b", false)]
    )
    assert calls == [33, 33]
    assert first == again
    assert first.pop("test") != other.pop("test")
    assert first.pop("confidence") != other.pop("confidence")
    assert first == other


def test_a_moved_run_resumes_with_more_trials(moved):
    before = studies_of(moved)["tabular"]
    search(moved, trials=3)
    assert assert_whole(moved, 3)["tabular"][:2] == before
    assert [path.name for path in moved.parent.iterdir()] == [moved.name]


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"data": blobs_frame(seed=1)}, "the data"),
        ({"settings": {"split.seed": 1}}, r"split.seed \(0 before, 1 now\)\."),
        ({"settings": {"space": {"training": {"weight_decay": [0.03, 0.1]}}}}, "the search space"),
        ({"settings": {"recipe": "paper"}}, r"recipe \(fast before, paper now\)\."),
        ({"max_path_macs": 999}, "max_path_macs"),
        ({"settings": {"second_objective": "macs"}}, "second_objective"),
        ({"settings": {"inference": "multi"}}, "inference"),
    ],
)
def test_another_search_is_refused_and_nothing_is_lost(moved, options, difference):
    before = (moved / "result.json").read_bytes(), studies_of(moved)
    with pytest.raises(ant_nas.InputError, match=f"differ: {difference}.*--name"):
        search(moved, **options)
    assert ((moved / "result.json").read_bytes(), studies_of(moved)) == before


def test_a_run_keeps_its_defaults_when_a_later_release_has_others(moved, later_defaults):
    search(moved, trials=3)
    first, _, new = studies_of(moved)["tabular"]
    assert new.state == TrialState.COMPLETE
    assert new.distributions["solver"] == first.distributions["solver"]
    with pytest.raises(ant_nas.InputError, match=r"differ: .*max_path_macs"):
        search(moved, max_path_macs=999)


def test_folders_and_studies_that_belong_to_others_are_refused(moved, tmp_path):
    with pytest.raises(ant_nas.InputError, match="holds the run 'tabular'"):
        search(moved, name="other")
    url = f"sqlite:///{tmp_path}/shared.db"
    with pytest.raises(ant_nas.InputError, match="give the --storage that it had"):
        search(moved, storage=url)
    optuna.create_study(study_name="theirs", storage=url).ask()
    with pytest.raises(ant_nas.InputError, match="that ant-nas did not make"):
        search(tmp_path / "new", storage=url, name="theirs")


def test_a_forgotten_storage_is_refused_before_the_first_tree_too(tmp_path):
    request = SearchOptions(
        data=blobs_frame(), target="kind", out=tmp_path, storage=f"sqlite:///{tmp_path}/a.db"
    )
    with joined(request, UNLIMITED, n_workers=1):
        card = (tmp_path / "run.json").read_bytes()
    with pytest.raises(ant_nas.InputError, match="give the --storage that it had"):
        search(tmp_path)
    assert (tmp_path / "run.json").read_bytes() == card


def test_sqlite_is_refused_while_another_host_is_at_work_but_not_after_its_death(moved):
    with (
        Heartbeat(moved / ".live", 60, "elsewhere-1"),
        pytest.raises(ant_nas.InputError, match="Another host"),
    ):
        search(moved)
    (moved / ".live/elsewhere-1.beat").touch()
    assert search(moved).summary["trials"]["complete"] == 2


def test_a_lock_that_is_never_released_is_named(moved, monkeypatch):
    monkeypatch.setattr(database, "_LONG_LOCK_SECONDS", 0.1)
    with FileLock(moved / "optuna.db.lock"), pytest.raises(ant_nas.SearchError, match="perhaps a paused one"):
        search(moved, {"experimental.outage_seconds": 0.1})


def test_a_damaged_model_does_not_displace_the_best(moved, caplog):
    best = search(moved).summary["best"]
    next((moved / best["models"][0]).glob("*.safetensors")).write_bytes(b"")
    assert search(moved).summary["best"] == best
    shutil.rmtree(moved / "best")
    assert search(moved).summary["best"]["models"] != best["models"]
    assert "does not match its checksum" in caplog.text


def test_with_no_time_at_all_there_is_still_a_model(tmp_path):
    result = search(tmp_path, trials=None, time=0.001)
    assert result.summary["trials"]["complete"] == 1
    assert result.model.predict(blobs_frame(3)).shape == (3,)


def test_more_time_refines_the_trees_that_there_are_and_no_limit_gives_full_trials(tmp_path):
    hurried = search(tmp_path, trials=1, time=0.001).summary["best"]
    refined = search(tmp_path, trials=1, time="1h").summary["best"]
    assert (hurried["models"], refined["models"]) == (["models/trial-0"], ["models/final-0"])
    search(tmp_path, trials=2)
    assert studies_of(tmp_path)["tabular"][1].user_attrs["budget"] == {"effort": 1, "seconds": None}


def test_hopeless_trials_are_pruned(tmp_path):
    space = {"training": {"learning_rate": [0.01, 0.011, 1e-7]}}
    search(tmp_path, {"space": space}, trials=9)
    states = {(t.params["training.learning_rate"], t.state) for t in assert_whole(tmp_path, 9)["tabular"]}
    assert any(state == TrialState.PRUNED for _, state in states)


class Faulty(torch.nn.Linear):
    def forward(self, x):
        if self.training and self.out_features == 13:
            torch.empty(2**60, dtype=torch.uint8)
        return super().forward(x) * (math.nan if self.training and self.out_features == 7 else 1)


ant_nas.register_transformer("faulty")(lambda shape, *, width=8: Faulty(shape[0], width))


@pytest.mark.parametrize(("width", "reason"), [(13, "out of memory"), (7, "NaN")])
def test_a_candidate_that_fails_has_its_reason_and_the_tree_goes_on(tmp_path, width, reason):
    search(
        tmp_path,
        {
            "modules.root": {"name": "dense", "width": 8},
            "modules.transformer": {"name": "faulty", "width": width},
            "growth.max_transformers": 2,
        },
        trials=1,
    )
    failed = [t for t in studies_of(tmp_path)["tabular/growth/0"] if t.state == TrialState.FAIL]
    assert {t.params["action"] for t in failed} == {"deepen"}
    assert reason in failed[0].user_attrs["failure"]


def test_a_path_too_large_to_time_does_not_end_the_search(tmp_path, caplog):
    modules = {"root": {"name": "dense", "width": 8}, "transformer": {"name": "faulty", "width": 13}}
    settings = {f"modules.{key}": value for key, value in modules.items()} | {"growth.max_transformers": 2}
    assert search(tmp_path, settings, trials=1, time="1h").summary["trials"]["complete"] == 1
    assert "speed could not be measured: out of memory" in caplog.text


def test_a_worker_whose_device_is_lost_takes_no_more_trials(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: device-side assert triggered")

    monkeypatch.setattr(failures, "torch", SimpleNamespace(ones=refuse))
    with pytest.raises(ant_nas.SearchError, match=r"no longer works.*device-side assert"):
        search(tmp_path, {"modules.root": {"name": "faulty", "width": 7}}, trials=5)
    assert [trial.state for trial in studies_of(tmp_path)["tabular"]] == [TrialState.FAIL]


def test_failures_do_not_stop_a_search_whose_first_trial_may_still_succeed(tmp_path):
    request = SearchOptions(data=blobs_frame(), target="kind", trials=9, out=tmp_path, set=QUICK)
    with (
        joined(request, UNLIMITED, n_workers=2) as (problem, run, job),
        Heartbeat(run.folder.live, 60) as heartbeat,
    ):
        scheduler, queue = Scheduler(job, run, problem.data), TrialQueue(run)
        first, _ = scheduler.claim(heartbeat)
        for _ in range(3):
            queue.fail(scheduler.claim(heartbeat)[0], "too large")
        assert scheduler.claim(heartbeat) == Wait()
        queue.fail(first, "too large")
        with pytest.raises(ant_nas.SearchError, match=r"Every trial failed \(4 trials\)"):
            scheduler.claim(heartbeat)


def test_a_trial_that_fails_has_its_reason_and_the_search_goes_on(tmp_path):
    space = {"modules": {"transformer": {"faulty": {"width": [8, 7]}}}}
    settings = {key: value for key, value in QUICK.items() if "width" not in key} | {
        "space": space,
        "modules.root": None,
    }
    result = ant_nas.run_search(data=blobs_frame(), target="kind", trials=6, out=tmp_path, set=settings)
    table = pd.read_csv(tmp_path / "trials.csv")
    assert list(table.state == "failed") == list(table["transformer.faulty.width"] == 7)
    assert 0 < table.failure.str.contains("NaN").sum() == result.summary["trials"]["failed"]


def test_when_every_trial_fails_alike_the_search_stops_early(tmp_path):
    with pytest.raises(ant_nas.SearchError, match=r"Every trial failed \(3 trials\).*out of memory"):
        search(tmp_path, {"modules.root": {"name": "faulty", "width": 13}}, trials=50)


def test_seeds_are_refined_also_without_a_final_refinement(tmp_path):
    search(tmp_path, {"ensemble": {"size": 2, "of": "seeds"}, "refinement.final_factor": 0}, trials=1)
    studies = studies_of(tmp_path)
    assert [t.user_attrs["steps"] for t in (*studies["tabular"], *studies["tabular/final"])] == [40, 40]


def test_a_second_objective_gives_a_front_of_models_that_load(tmp_path):
    settings = {key: value for key, value in QUICK.items() if "width" not in key} | {
        "second_objective": "n_params"
    }
    result = ant_nas.run_search(data=blobs_frame(), target="a", trials=5, out=tmp_path, set=settings).summary
    front = [(rival["val_nll"], rival["n_params"]) for rival in result["pareto"]]
    every = [
        tuple(t.values)
        for name, trials in studies_of(tmp_path).items()
        if "growth" not in name
        for t in trials
    ]
    assert set(front) == {
        p for p in every if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in every)
    }
    assert front[0][0] == result["best"]["val_nll"]["single"]
    for rival in result["pareto"]:
        assert ant_nas.load(tmp_path / rival["model"]).costs["n_params"]["max_path"] == rival["n_params"]


@pytest.mark.parametrize("of", ["trials", "seeds"])
def test_ensembles(tmp_path, of):
    result = search(tmp_path, {"ensemble": {"size": 3, "of": of}}, trials=3 if of == "trials" else 1)
    members = [
        ant_nas.load(tmp_path / path).predict_proba(blobs_frame(9))
        for path in result.summary["best"]["models"]
    ]
    assert len({member.tobytes() for member in members}) == len(result.model.trees) == 3
    assert result.model.predict_proba(blobs_frame(9)) == pytest.approx(sum(members) / 3, abs=1e-6)


def test_workers_map_one_copy_of_the_inputs(tmp_path):
    problem = problem_of(stripes(2000))
    packed = payload.pack(Job(problem.study, tmp_path, None, "token", UNLIMITED, 2, 0), problem.data)
    _, data = payload.unpack(packed)
    assert len(packed) < problem.data.train.inputs.nbytes / 10
    assert len(list(tmp_path.rglob("*.npy"))) == 1
    assert data.train.inputs is data.validation.inputs
    assert data.fingerprint() == problem.data.fingerprint()
