"""Turning the planner's moves into trials in the database."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import optuna
from optuna.distributions import IntDistribution

from ant_nas.common.budget import Budget
from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.growth.throughput import Allowance
from ant_nas.model.torch_state import derive
from ant_nas.search.policy.aborting import abort_reason
from ant_nas.search.policy.frontier import FrontierPlanner
from ant_nas.search.policy.ladder import choose_caps
from ant_nas.search.policy.planner import NewFinal, NewTrial, Planner, Wait
from ant_nas.search.policy.steering import SteeredStudy
from ant_nas.search.policy.timing import plan_time, shared_allowance
from ant_nas.search.policy.tuner import Tuner, suggest_value
from ant_nas.search.run.database import DatabaseError
from ant_nas.search.run.queue import QueuedTrial, TrialQueue, outer_trials
from ant_nas.search.run.records import TrialRecord
from ant_nas.search.run.run import Run
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job
from ant_nas.training.failures import describe_failure

_TREE_NUMBERS = IntDistribution(0, 1_000_000)
"""A final refinement's parameters name its tree. They are not drawn, but Optuna needs a distribution."""


class Scheduler:
    """Each worker has one. They agree through the database, under its lock."""

    budget: Budget
    """Training must end within it, so that the results are written in time."""

    def __init__(self, job: Job, run: Run, data: Dataset) -> None:
        self._job = job
        self._run = run
        self._queue = TrialQueue(run)
        self._steered = SteeredStudy(run, job.steering, job.supervisor)
        self._settings = job.study.settings
        self._caps = self._shared_caps(data) if self._settings.frontier else ()
        wanted, self.budget = plan_time(job, run, data, self._caps)
        self._allowance = shared_allowance(self._queue, run, self._settings, wanted)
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

    def _shared_caps(self, data: Dataset) -> tuple[int, ...]:
        """A run keeps the ladder that it began with, whatever a later release would choose."""
        outer = self._run.outer
        caps = outer.get("caps") or choose_caps(self._job.study, data)
        with self._run.database.lock():
            if not outer.get("caps"):
                outer.set("caps", caps)
            return tuple(outer.get("caps"))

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
        return TrialRecord(budget=self._allowance, seed=seed, **_without_none(asdict(placement)))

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
            budget=allowance, seed=seed, tree=move.tree, **_without_none({"cap": origin.record.cap})
        )
        return self._queue.add("final", params, dict.fromkeys(params, _TREE_NUMBERS), record)


def _without_none(attributes: dict[str, Any]) -> dict[str, Any]:
    """Leave out what a trial does not have, which the dashboard would show as an empty column."""
    return {key: value for key, value in attributes.items() if value is not None}
