import math

import optuna
import pytest
from optuna.trial import TrialState

from ant_nas.config.settings import EnsembleSettings
from ant_nas.config.study import load_study
from ant_nas.growth.throughput import Allowance
from ant_nas.search.policy.planner import NewFinal, NewTrial, Planner, Wait
from ant_nas.search.policy.selection import choose, pareto_front
from ant_nas.search.policy.tuner import Tuner
from ant_nas.search.run.queue import QueuedTrial, results_of
from ant_nas.search.run.records import TreeKey

BUDGET, OTHER_BUDGET = Allowance(effort=0.5, seconds=20), Allowance(effort=4, seconds=200)


def entry(
    number, *values, kind="trial", state=TrialState.COMPLETE, budget=None, curve=None, params=None, **facts
):
    """A trial of 10 s, 5 of them in refinement, whose final refinement would take 50 s."""
    timing = {"seconds": 10, "steps": 50, "timing": {"step_seconds": 0.1, "final_steps": 500}}
    budget = budget or (BUDGET if kind == "trial" else Allowance(effort=BUDGET.effort))
    space = load_study("digits", {}).space
    trial = optuna.trial.create_trial(
        state=state,
        values=values or None,
        intermediate_values=curve,
        params=params,
        distributions=params and space.distributions(params),
        user_attrs={"budget": budget.model_dump(), "finished": 100} | timing | facts,
    )
    trial.number = number
    return QueuedTrial(kind, None, trial)


def next_move(entries, seconds_left=math.inf, n_workers=1, started=0, **overrides):
    return Planner(load_study("digits", overrides).settings, BUDGET, started).next_move(
        entries, seconds_left, n_workers
    )


def test_against_the_clock_trials_come_first_and_the_best_tree_gets_the_rest():
    trials = [entry(0, 0.5), entry(1, 0.3), entry(2, 0.1, budget=OTHER_BUDGET)]
    assert next_move(trials, 56, time=100) == NewTrial()
    assert next_move(trials, 54, time=100) == NewFinal(TreeKey(1), 54)
    done = [*trials, entry(0, 0.2, kind="final", tree=[1, 0])]
    assert (next_move(done, 11, time=100), next_move(done, 9, time=100)) == (NewTrial(), None)


def test_an_ensembles_last_seed_starts_with_a_little_less_time_than_its_trial_took():
    entries = [entry(0, 0.5), *(entry(n, 0.4, kind="final", tree=[0, n]) for n in range(2))]
    settings = {"time": 100, "ensemble": {"size": 3, "of": "seeds"}}
    assert next_move(entries, 9, **settings) == NewFinal(TreeKey(0, 2), 9)
    assert next_move(entries, 4, **settings) is None


def test_even_with_no_time_left_there_is_one_trial():
    assert (next_move([], -1, time=1), next_move([entry(0, 1)], -1, time=1)) == (NewTrial(), None)


def test_with_a_number_of_trials_the_final_waits_for_the_last_one():
    running = entry(1, state=TrialState.RUNNING)
    assert next_move([entry(0, 0.5), running], trials=3, n_workers=2) == NewTrial()
    assert next_move([entry(0, 0.5), running], trials=2, n_workers=2) == Wait()
    assert next_move([entry(0, 0.5), entry(1, 0.4)], trials=2, n_workers=2) == NewFinal(TreeKey(1), math.inf)


def test_a_final_that_was_cut_short_goes_on_in_the_next_invocation_only():
    entries = [entry(0, 0.5), entry(0, 0.2, kind="final", tree=[0, 0], cut_short=True)]
    assert next_move(entries, 30, started=50, trials=1, time=60) is None
    assert next_move(entries, 30, started=150, trials=1, time=60) == NewFinal(TreeKey(0), 30)


def test_an_ensembles_members_share_the_time():
    trials = [entry(n, n) for n in range(4)]
    assert next_move(trials, 60, time=100, ensemble={"size": 3}) == NewFinal(TreeKey(0), 20)


def test_the_choice_takes_each_tree_once_at_its_best():
    finals = [
        entry(0, 0.9, kind="final", tree=[0, 0]),
        entry(1, 0.1, kind="final", tree=[1, 0]),
        entry(2, 0.7, kind="final", tree=[0, 1]),
    ]
    outcomes = results_of([entry(0, 0.4), entry(1, 0.5), entry(2, 0.6), *finals])
    assert [o.label for o in choose(outcomes, EnsembleSettings(size=3))] == ["final-1", "trial-0", "trial-2"]
    assert [o.label for o in choose(outcomes, EnsembleSettings(size=2, of="seeds"))] == ["trial-0", "final-2"]


def test_the_pareto_front():
    points = [(0.3, 50), (0.1, 90), (0.2, 90), (0.3, 40), (0.5, 40), (0.6, 10)]
    front = pareto_front(results_of([entry(n, *point) for n, point in enumerate(points)]))
    assert [outcome.values for outcome in front] == [(0.1, 90), (0.3, 40), (0.6, 10)]


@pytest.mark.parametrize(
    ("facts", "is_pruned"), [({}, True), ({"budget": OTHER_BUDGET}, False), ({"cut_short": True}, False)]
)
def test_only_trials_of_equal_budget_prune_each_other(facts, is_pruned):
    tuner = Tuner([entry(n, 0.1, curve={25: 0.3, 50: 0.2}, **facts) for n in range(3)], BUDGET, 1)
    assert tuner.should_prune({25: 0.9, 50: 0.8}) == is_pruned
    assert not tuner.should_prune({25: 0.9})


def test_a_new_budget_begins_with_the_best_parameters_so_far():
    space = load_study("digits", {}).space
    better = space.start() | {"router": "linear"}
    trials = [entry(0, 0.5, params=space.start()), entry(1, 0.2, params=better)]
    assert Tuner([], BUDGET, 1).propose(space, 0) == space.start()
    assert Tuner(trials, OTHER_BUDGET, 1).propose(space, 0) == better
    assert Tuner(trials, BUDGET, 1).propose(space, 0) not in (better, space.start())


BRIEF = {"time": 1000, "experimental": {"brief_trials": True, "final_share": 0.5}}
LONG = {"timing": {"step_seconds": 0.1, "final_steps": 50_000}}


@pytest.mark.parametrize(
    ("rival", "noise", "winner"), [(0.49, 0.001, 0), (0.45, None, 1), (0.45, 0.04, 1), (0.45, 0.06, 0)]
)
def test_the_first_configuration_gives_way_only_to_a_clearly_better_one(rival, noise, winner):
    trials = [entry(0, 0.5, **LONG), entry(1, rival, noise=noise, **LONG)]
    assert next_move(trials, 500, **BRIEF) == NewFinal(TreeKey(winner), 500)


def test_a_study_file_may_still_ask_for_halving():
    assert load_study("digits", {"experimental": {"halving": True}}).settings.experimental.brief_trials
    assert not load_study("mnist", {"experimental": {"halving": False}}).settings.experimental.brief_trials


def test_a_resumed_search_of_brief_trials_refines_a_tree_that_has_had_no_long_refinement():
    entries = [entry(0, 0.5, **LONG), entry(1, 0.6, **LONG), entry(0, 0.1, kind="final", tree=[0, 0])]
    assert next_move(entries, 400, started=150, **BRIEF) == NewFinal(TreeKey(1), 400)
    assert next_move(entries, 400, started=150, trials=2, **BRIEF) is None


def test_the_trials_that_are_due_run_before_the_time_goes_to_the_winner():
    settings = load_study("digits", {"time": 1000, "experimental": {"final_share": 1}}).settings
    planner = Planner(settings, BUDGET, 0, n_due_trials=2)
    trials = [entry(0, 0.5, **LONG), entry(1, 0.4, **LONG)]
    assert planner.next_move(trials[:1], 900, 1) == NewTrial()
    assert planner.next_move(trials, 900, 1) == NewFinal(TreeKey(1), 900)
    assert planner.next_move(trials[:1], 5, 1) is None
