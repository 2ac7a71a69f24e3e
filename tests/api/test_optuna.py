"""ant-nas in the hands of an Optuna user."""

import pickle
import threading

import optuna
import optuna_dashboard
import pandas as pd
import pytest
from optuna.trial import TrialState

import ant_nas
from ant_nas.config.overrides import collect_overrides
from ant_nas.config.study import load_study
from ant_nas.model import torch_state
from tests.support.data import QUICK, blobs_frame
from tests.support.processes import assert_whole, studies_of

pytestmark = pytest.mark.usefixtures("no_report")
TINY = QUICK | {"growth.max_leaves": 2, "growth.max_transformers": 1, "refinement.min_steps": 20}
SPACE = {"space": {"training": {"learning_rate": [0.01, 0.02, 0.03]}}}
RATE = "training.learning_rate"


def search(out, **options):
    options = {"trials": 9, "set": TINY | SPACE} | options
    return ant_nas.run_search(data=blobs_frame(), target="kind", out=out, **options)


def grow(trial, settings=TINY, **options):
    return ant_nas.grow(data=blobs_frame(), target="kind", set=settings, trial=trial, **options)


class Always(optuna.pruners.BasePruner):
    def prune(self, study, trial):
        return True


def test_a_grid_is_searched_once_with_the_users_pruner_and_callbacks(tmp_path, capsys):
    grid, called = optuna.samplers.GridSampler({RATE: [0.01, 0.02, 0.03]}), []
    callbacks = [lambda study, trial: called.append((study.study_name, trial.number, trial.state))]
    result = search(tmp_path, sampler=grid, pruner=Always(), callbacks=callbacks, progress=True)
    assert sorted(trial.params[RATE] for trial in result.study.trials) == [0.01, 0.02, 0.03]
    states = [TrialState.COMPLETE, TrialState.PRUNED, TrialState.PRUNED]  # the first is spared, for a model
    assert called == [("tabular", n, state) for n, state in enumerate(states)]
    assert result.study.sampler is grid
    pruned = result.study.trials[1]
    assert pruned.value == pruned.intermediate_values[pruned.last_step]
    assert len(assert_whole(tmp_path, 3)["tabular/final"]) == 1
    shown = capsys.readouterr().err
    assert "trial-1: pruned" in shown
    assert "100%" in shown
    assert pickle.loads(pickle.dumps(result)).study.best_trial.number == 0


def test_a_trial_that_the_user_enqueues_is_grown_and_a_callback_stops_the_search(tmp_path):
    def enqueue(study, trial):
        if trial.number == 0:
            study.enqueue_trial({RATE: 0.03})

    result = search(tmp_path, callbacks=[enqueue, optuna.study.MaxTrialsCallback(2)])
    assert [trial.params[RATE] for trial in result.study.trials] == [0.01, 0.03]
    assert_whole(tmp_path, 2)


def test_enqueued_trials_wait_once_the_search_has_stopped_or_has_its_trials(tmp_path):
    def enqueue(study, trial):
        study.enqueue_trial({RATE: 0.03})

    stopped = search(tmp_path, callbacks=[enqueue, lambda study, trial: study.stop()])
    assert [trial.state.name for trial in stopped.study.trials] == ["COMPLETE", "WAITING"]
    resumed = search(tmp_path, trials=2, callbacks=[enqueue])
    assert [trial.state.name for trial in resumed.study.trials] == ["COMPLETE", "COMPLETE", "WAITING"]


def test_a_sampler_learns_from_every_earlier_trial_and_from_those_that_the_user_adds(tmp_path):
    seen = []

    class Watched(optuna.samplers.TPESampler):
        def before_trial(self, study, trial):
            """TPE, like most of Optuna's samplers, reads the trials through this cache."""
            seen.append(len(study._get_trials(states=[TrialState.COMPLETE], use_cache=True)))

    study = search(tmp_path, trials=1).study
    (first,) = study.trials
    study.add_trial(
        optuna.trial.create_trial(value=0, params=first.params, distributions=first.distributions)
    )
    study.ask()
    result = search(tmp_path, trials=3, sampler=Watched(), progress=True)
    assert seen == [2, 3]
    assert result.summary["trials"]["complete"] == 3
    assert result.summary["best"]["trial"] in (0, 3, 4)


def test_parallel_workers_draw_apart_and_the_callbacks_run_in_the_callers_thread(tmp_path):
    called = []

    def stop(study, trial):
        called.append((trial.number, threading.current_thread()))
        if len(called) == 2:
            study.stop()

    space = {"space": {"training": {"learning_rate": {"low": 0.01, "high": 0.03}}}}
    sampler = optuna.samplers.RandomSampler(seed=0)
    trials = search(tmp_path, set=TINY | space, workers=2, sampler=sampler, callbacks=[stop]).study.trials
    assert 2 <= len({trial.params[RATE] for trial in trials}) == len(trials) <= 3
    assert sorted(called) == [(trial.number, threading.current_thread()) for trial in trials]


def test_errors_of_a_callback_and_a_sampler_reach_the_caller_and_the_run_resumes(tmp_path):
    with pytest.raises(ZeroDivisionError):
        search(tmp_path, callbacks=[lambda study, trial: 1 / 0])
    with pytest.raises(
        ant_nas.SearchError, match=r"trial-1 failed.*could not be drawn.*not found in the given grid"
    ):
        search(tmp_path, sampler=optuna.samplers.GridSampler({"other": [1, 2]}))
    assert search(tmp_path, trials=2).summary["trials"] == {"complete": 1, "pruned": 0, "failed": 1}


def test_errors_of_a_pruner_and_after_a_trial_reach_the_caller_and_lose_no_tree(tmp_path):
    sampler, pruner = optuna.samplers.RandomSampler(), Always()
    sampler.after_trial = pruner.prune = lambda *_: 1 / 0
    with pytest.raises(ant_nas.SearchError, match="The sampler failed on trial-0: ZeroDivisionError"):
        search(tmp_path, sampler=sampler)
    with pytest.raises(ant_nas.SearchError, match="The pruner failed on trial-1: ZeroDivisionError"):
        search(tmp_path, pruner=pruner)
    assert search(tmp_path, trials=2).summary["trials"] == {"complete": 2, "pruned": 0, "failed": 0}


def locked_pruner():
    pruner = Always()
    pruner.lock = threading.Lock()
    return pruner


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"study": optuna.create_study()}, r"ant_nas.grow\(..., trial=trial\)"),
        ({"sampler": optuna.samplers.TPESampler}, "sampler: got <class"),
        ({"pruner": "median"}, "pruner: got 'median'"),
        ({"callbacks": print}, "Give a list"),
        (
            {"pruner": Always(), "set": {"second_objective": "macs"}},
            "cannot prune trials with two objectives",
        ),
        ({"pruner": locked_pruner(), "workers": 2}, "a copy of the pruner, and it cannot be pickled"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(ant_nas.InputError, match=message):
        search(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "fixed"),
    [("tabular", {}), ("tabular", TINY | {"modules.router": "mlp"}), ("cifar10", SPACE), ("images", {})],
)
def test_suggested_settings_give_the_tree_that_a_search_would_grow_from_those_parameters(name, fixed):
    space = load_study(name, collect_overrides(fixed, {})).space
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    for _ in range(5):
        trial = study.ask()
        settings = ant_nas.suggest(trial, study=name, set=fixed)
        grown = load_study(name, collect_overrides(settings, {})).space.starting_settings()
        assert grown == space.configure(trial.params)
        assert ant_nas.suggest(study.tell(trial, 0), study=name, set=fixed) == settings


def test_a_cap_on_the_mean_gives_the_space_for_exits():
    trial = optuna.create_study().ask()
    assert "growth.exit_reach" in ant_nas.suggest(trial, study="mnist", set={"max_mean_macs": 100_000})


def test_growth_is_recorded_in_the_users_storage_and_their_pruner_stops_it(tmp_path, capsys):
    url = f"sqlite:///{tmp_path}/mine.db"
    study = optuna.create_study(storage=url, study_name="mine", pruner=optuna.pruners.NopPruner())
    trial = study.ask()
    optuna_dashboard.save_note(trial, "My own words. " * 200)
    models = [grow(trial, progress=True), grow(trial, seed=1)]
    assert "refining" in capsys.readouterr().err
    note = optuna_dashboard.get_note(trial)
    assert note.startswith("My own words. " * 200)
    assert all(f"    {line}\n" in note for model in models for line in repr(model).splitlines())
    frozen = study.tell(trial, 0)
    assert {1, 2, 200, 201, 400} <= set(frozen.intermediate_values)
    assert frozen.user_attrs["growth_studies"] == ["mine/growth/0", "mine/growth/0-1"]
    root, *others = optuna.load_study(study_name="mine/growth/0", storage=url).trials
    assert root.value == frozen.intermediate_values[1]
    assert {"keep", "split"} <= {each.params["action"] for each in others}

    study.pruner = Always()
    study.optimize(grow, n_trials=1)
    assert (study.trials[1].state, study.trials[1].last_step) == (TrialState.PRUNED, 1)
    assert len(optuna.load_study(study_name="mine/growth/1", storage=url).trials) == 1


@pytest.mark.parametrize(("directions", "signs"), [(["maximize"], {-1}), (["minimize"] * 2, set())])
def test_the_curve_follows_the_studys_direction(directions, signs):
    study = optuna.create_study(directions=directions)
    grow(study.ask())
    assert {value / abs(value) for value in study.trials[0].intermediate_values.values()} == signs


def test_threads_grow_the_trees_that_one_thread_does(monkeypatch):
    monkeypatch.setattr(torch_state, "_SECONDS_A_TURN", 0)

    def objective(trial):
        model = grow(trial, TINY | {"modules.transformer.dropout": 0.3}, seed=trial.number)
        return model.validation["single"]["nll"]

    study = optuna.create_study()
    study.optimize(objective, n_trials=2, n_jobs=2)
    assert [trial.value for trial in study.trials] == [objective(trial) for trial in study.trials]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning", "ignore::FutureWarning")
@pytest.mark.usefixtures("here", "no_report")
def test_only_a_feasible_trial_is_refined_and_chosen():
    def constrained(trials):
        sampler = optuna.samplers.TPESampler(
            seed=0, constraints_func=lambda trial: [float(trial.number != 2)]
        )
        settings = TINY | {"ensemble.size": 2}
        return ant_nas.run_search(
            data=blobs_frame(), target="kind", trials=trials, sampler=sampler, set=settings
        )

    with pytest.raises(ant_nas.SearchError, match="No trial meets the sampler's constraints"):
        constrained(trials=2)
    result = constrained(trials=3)
    assert (result.summary["best"]["trial"], len(result.model.trees)) == (2, 1)
    assert [trial.params["trial"] for trial in studies_of(result.out)["tabular/final"]] == [2]
    assert list(pd.read_csv(result.out / "trials.csv")["feasible"]) == [False, False, True]
