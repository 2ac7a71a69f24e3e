"""Turning the planner's moves into trials in the database."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import optuna
from optuna.distributions import IntDistribution
from optuna.trial import TrialState

from ant_nas.common.budget import Budget
from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.growth.throughput import Allowance, Throughput
from ant_nas.model.torch_state import derive
from ant_nas.search.linear import LINEAR_SECONDS
from ant_nas.search.policy.aborting import abort_reason
from ant_nas.search.policy.frontier import FrontierPlanner
from ant_nas.search.policy.ladder import choose_caps
from ant_nas.search.policy.planner import NewFinal, NewTrial, Planner, Wait
from ant_nas.search.policy.steering import SteeredStudy
from ant_nas.search.policy.tuner import Tuner, suggest_value
from ant_nas.search.run.database import DatabaseError
from ant_nas.search.run.queue import QueuedTrial, TrialQueue, outer_trials
from ant_nas.search.run.records import TrialRecord
from ant_nas.search.run.run import Run
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job
from ant_nas.training.failures import describe_failure

log = logging.getLogger(__name__)

_SAME_BUDGET = 2.5
"""An invocation keeps to an earlier budget whose effort is within this factor of the one it would choose."""
_CLOSING_SECONDS = 2.0
"""For writing the results, besides scoring."""
_CLOSING_BUILDS = 12
"""Saving, drawing and reopening the last tree take about as long as building it this often."""
_FIRST_ROUND_SHARE = 0.6
"""However slow they are, a frontier's first trials on all rungs end within this share of the time."""
_SEARCHES_A_FRONTIER = 2
"""A frontier's trials are as long as those of a plain search with this much less time."""
_ANY = IntDistribution(0, 1_000_000)


class Scheduler:
    budget: Budget
    """Training must end within it, so that the results are written in time."""

    def __init__(self, job: Job, run: Run, data: Dataset) -> None:
        self._job = job
        self._run = run
        self._queue = TrialQueue(run)
        self._steered = SteeredStudy(run, job.steering, job.supervisor)
        self._settings = job.study.settings
        self._caps = self._agree_on_caps(data) if self._settings.frontier else ()
        wanted, self.budget = self._plan_time(data)
        self._allowance = self._agree_on(wanted)
        # Among brief trials, the portfolio has the only rivals that are known to win at times.
        n_due = len(job.study.space.portfolio()) if self._settings.experimental.brief_trials else 1
        self._planner = Planner(self._settings, self._allowance, job.budget.started, n_due_trials=n_due)
        if self._caps:
            self._planner = FrontierPlanner(self._settings, self._allowance, job.budget.started, self._caps)

    def claim(self, heartbeat: Heartbeat) -> tuple[QueuedTrial, Budget] | Wait | None:
        """Return a worker's next task with its time, or None if the search is over."""
        with self._run.database.lock():
            self._queue.recover(heartbeat.is_alive)
            entries = self._queue.entries()
            enqueued = [entry for entry in entries if entry.is_enqueued]
            entries = [entry for entry in entries if not entry.is_enqueued]
            budget = self.budget
            is_failing = self._is_failing(entries)
            n_workers = max(self._job.n_workers, len(heartbeat.activities()))
            move = self._planner_for(entries).next_move(entries, budget.left, n_workers)
            if move is None or isinstance(move, Wait):
                return move
            if isinstance(move, NewTrial):
                if is_failing:
                    return Wait()
                move = enqueued[0] if enqueued else self._add_trial(entries)
            elif isinstance(move, NewFinal):
                budget = budget.then(move.seconds)
                move = self._add_final(move, entries)
            self._queue.claim(move, heartbeat.token)
            if not move.is_drawn:
                move = self._draw(move, entries)
        return move, budget

    def offer_trial(self) -> QueuedTrial | None:
        """Queue a trial for another program to run, unless the trials or their time are used up."""
        with self._run.database.lock():
            entries = self._queue.entries()
            self._is_failing(entries)  # NNI cannot be told to wait
            if not entries or self._planner.wants_trial(entries, self.budget.left, 1):
                return self._add_trial(entries)
        return None

    def _planner_for(self, entries: Sequence[QueuedTrial]) -> Planner:
        """After `study.stop()`, the search ends as if it had been asked for the trials that it has."""
        if not self._steered.is_stopped:
            return self._planner
        settings = self._settings.model_copy(update={"trials": len(outer_trials(entries))})
        return replace(self._planner, settings=settings)

    def _is_failing(self, entries: Sequence[QueuedTrial]) -> bool:
        """Whether trials keep failing alike. Unless another may still succeed, that is the end."""
        reason = abort_reason(entries, self._job.budget.started)
        if reason and all(entry.state.is_finished() for entry in entries):
            raise SearchError(reason)
        return bool(reason)

    def _plan_time(self, data: Dataset) -> tuple[Allowance, Budget]:
        """Return the allowance that suits this invocation's trials, and the time for all its training."""
        budget = self._job.budget
        seconds = self._settings.time
        if not seconds:
            return Allowance(), budget
        n_rungs = max(1, len(self._caps))
        # The highest cap may leave a tree without the many routers that make the others slow to save.
        cap = self._caps[-2] if n_rungs > 1 else None
        try:
            throughput = Throughput.measure(self._job.study.plan(data, cap=cap), data, budget)
        except Exception as error:  # the trials will record it, and smaller trees may work
            log.warning(f"The training speed could not be measured: {describe_failure(error)}")
            allowance = Allowance(seconds=round(seconds / 4 / n_rungs, 1))
            scoring = 0.05 * seconds
            refitting = 0.0
        else:
            allowance = self._trial_allowance(throughput, seconds)
            scoring = throughput.scoring_seconds(len(data.validation) + 3 * len(data.selection))
            n_trees = self._settings.ensemble.size * n_rungs
            scoring += throughput.testing_seconds(self._job.n_test_rows, len(data.selection), n_trees)
            scoring += (_CLOSING_BUILDS + len(self._caps)) * throughput.build_seconds
            scoring += LINEAR_SECONDS if self._caps else 0
            refitting = throughput.refit_seconds(data, seconds, n_trees)
        closing = min(seconds / 3, _CLOSING_SECONDS + scoring)
        self._run.outer.set("closing_seconds", closing)  # The supervisor's refit must leave them too.
        return allowance, budget.less(closing + refitting)

    def _trial_allowance(self, throughput: Throughput, seconds: float) -> Allowance:
        share = self._settings.experimental.trial_share
        if len(self._caps) < 2:
            return throughput.allowance(seconds, share)
        limit = _FIRST_ROUND_SHARE * max(1, self._job.budget.left) / len(self._caps)
        aim = share * seconds / _SEARCHES_A_FRONTIER
        return throughput.allowance(limit, min(1, aim / limit))

    def _agree_on_caps(self, data: Dataset) -> tuple[int, ...]:
        """A run keeps the ladder that it began with, whatever a later release would choose."""
        outer = self._run.outer
        caps = outer.get("caps") or choose_caps(self._job.study, data)
        with self._run.database.lock():
            if not outer.get("caps"):
                outer.set("caps", caps)
            return tuple(outer.get("caps"))

    def _agree_on(self, wanted: Allowance) -> Allowance:
        """Keep an earlier allowance if it is near enough or no trial is left, so that trials compare."""
        with self._run.database.lock():
            trials = [trial for trial in outer_trials(self._queue.entries()) if not trial.is_enqueued]
            if len(trials) >= (self._settings.trials or math.inf):
                complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
                return (complete or trials)[-1].record.budget
            earlier = [Allowance(**each) for each in self._run.outer.get("budgets", [])]
            most = _SAME_BUDGET if self._settings.time else math.inf
            for allowance in reversed(earlier):
                if 1 / _SAME_BUDGET <= allowance.effort / wanted.effort <= most:
                    return allowance
            self._run.outer.set("budgets", [each.model_dump() for each in (*earlier, wanted)])
        return wanted

    def _add_trial(self, entries: Sequence[QueuedTrial]) -> QueuedTrial:
        if self._job.steering.sampler:
            return self._queue.add("trial", {}, {}, TrialRecord())
        trials = outer_trials(entries)
        space = self._job.study.space
        seed = derive(self._settings.seed, len(trials))
        record = self._new_record(entries, seed)
        peers = [each for each in trials if each.record.cap == record.cap]
        params = Tuner(peers, self._allowance, len(self._run.outer.study.directions)).propose(space, seed)
        return self._queue.add("trial", params, space.distributions(params), record)

    def _new_record(self, entries: Sequence[QueuedTrial], seed: int) -> TrialRecord:
        placement = self._planner.placement(entries)
        return TrialRecord(budget=self._allowance, seed=seed, **_given(asdict(placement)))

    def _draw(self, entry: QueuedTrial, entries: Sequence[QueuedTrial]) -> QueuedTrial:
        """Samplers keep notes on their trials and in the study, so this happens in the real one."""
        seed = derive(self._settings.seed, entry.trial.number)
        study = self._steered.study()
        study.sampler = self._job.steering.sampler or optuna.samplers.TPESampler(seed=seed)
        try:
            trial = optuna.Trial(study, entry.id)
            self._job.study.space.draw(lambda dimension: suggest_value(trial, dimension))
        except (DatabaseError, OSError):
            raise
        except Exception as error:
            reason = f"its parameters could not be drawn: {describe_failure(error)}"
            self._queue.fail(entry, reason)
            raise SearchError(f"{entry.label} failed, as {reason}") from error
        return self._queue.annotate(entry, self._new_record(entries, seed))

    def _add_final(self, move: NewFinal, entries: Sequence[QueuedTrial]) -> QueuedTrial:
        params = move.tree._asdict()
        seed = derive(self._settings.seed, *move.tree)
        allowance = Allowance(effort=self._allowance.effort)
        (origin,) = (each for each in outer_trials(entries) if each.trial.number == move.tree.trial)
        record = TrialRecord(
            budget=allowance, seed=seed, tree=move.tree, **_given({"cap": origin.record.cap})
        )
        return self._queue.add("final", params, dict.fromkeys(params, _ANY), record)


def _given(attributes: dict[str, Any]) -> dict[str, Any]:
    """Leave out what a trial does not have, which the dashboard would show as an empty column."""
    return {key: value for key, value in attributes.items() if value is not None}
