"""Trials as work that is claimed, released and finished.

A trial that loses its worker returns to WAITING and keeps its number, its parameters and its checkpoint,
so it is never counted twice. All that changes who holds a trial runs under the database's lock.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from ant_nas.search.run.records import Kind, TreeKey, TrialRecord, TrialResult
from ant_nas.search.run.run import Run
from ant_nas.search.run.stored_study import StoredStudy

log = logging.getLogger(__name__)

MAX_CRASHES = 3
"""A trial fails once this many workers have died on it without reaching a new checkpoint."""
_WORKER = "ant_nas:worker"
_CRASHES = "ant_nas:crashes"


class TrialLost(Exception):
    """This worker was taken for dead, and its trial is no longer its own."""


@dataclass(frozen=True)
class QueuedTrial:
    """A trial of the outer study or a final refinement, in any state, as it was when it was read."""

    kind: Kind
    study: StoredStudy
    trial: FrozenTrial

    @property
    def label(self) -> str:
        """This names its files. A "round", which only earlier releases made, is numbered with the finals."""
        return f"{'trial' if self.kind == 'trial' else 'final'}-{self.trial.number}"

    @property
    def state(self) -> TrialState:
        return self.trial.state

    @cached_property
    def record(self) -> TrialRecord:
        return TrialRecord.model_validate(self.trial.user_attrs)

    @property
    def is_drawn(self) -> bool:
        """False while a user's sampler has yet to draw its parameters, and for one from `enqueue_trial`."""
        return "budget" in self.trial.user_attrs

    @property
    def is_enqueued(self) -> bool:
        """Whether the user has asked for it, and it waits for the search to want another trial."""
        return self.state == TrialState.WAITING and not self.is_drawn

    @property
    def is_foreign(self) -> bool:
        """Whether it comes from the user's own `ask` or `add_trial`. It then has no tree in the run."""
        return not (self.is_drawn or self.is_enqueued or _WORKER in self.trial.system_attrs)

    @property
    def nll(self) -> float:
        """Of a complete trial."""
        return self.trial.values[0] if self.record.val_nll is None else self.record.val_nll

    @property
    def tree(self) -> TreeKey:
        return self.record.tree or TreeKey(self.trial.number)

    @cached_property
    def id(self) -> int:
        return self.study.trial_id(self.trial)


FinishListener = Callable[[QueuedTrial, TrialState, Sequence[float] | None], None]


class TrialQueue:
    """A run's trials and final refinements. `before_finish` hears of each just before it ends."""

    def __init__(self, run: Run, before_finish: FinishListener = lambda *_: None) -> None:
        self._before_finish = before_finish
        self._run = run
        self._storage = run.database.storage
        self._finished: dict[tuple[str, int], QueuedTrial] = {}

    def entries(self) -> list[QueuedTrial]:
        every = (
            self._entry(study, trial)
            for study in (self._run.outer, self._run.finals)
            for trial in study.trials()
        )
        return [entry for entry in every if not entry.is_foreign]

    def results(self) -> list[TrialResult]:
        return results_of(self.entries())

    def add(
        self,
        kind: Kind,
        params: dict[str, Any],
        distributions: dict[str, BaseDistribution],
        record: TrialRecord,
    ) -> QueuedTrial:
        """Queue a trial. Call it under the lock."""
        template = optuna.trial.create_trial(
            state=TrialState.WAITING,
            params=params,
            distributions=distributions,
            user_attrs=record.attributes(),
        )
        study = self._run.outer if kind == "trial" else self._run.finals
        return QueuedTrial(kind, study, study.add(template))

    def claim(self, entry: QueuedTrial, worker: str) -> None:
        """Call it under the lock."""
        self._storage.set_trial_system_attr(entry.id, _WORKER, worker)
        self._storage.set_trial_state_values(entry.id, TrialState.RUNNING)

    def annotate(self, entry: QueuedTrial, record: TrialRecord) -> QueuedTrial:
        """Add what is set in `record` to an unfinished trial's attributes, and read the trial again."""
        for key, value in record.attributes().items():
            self._storage.set_trial_user_attr(entry.id, key, value)
        return QueuedTrial(entry.kind, entry.study, self._storage.get_trial(entry.id))

    def is_finished(self, entry: QueuedTrial) -> bool:
        return self._storage.get_trial(entry.id).state.is_finished()

    def verify(self, entry: QueuedTrial, worker: str) -> None:
        trial = self._storage.get_trial(entry.id)
        if trial.state != TrialState.RUNNING or trial.system_attrs[_WORKER] != worker:
            raise TrialLost

    @contextmanager
    def holding(self, entry: QueuedTrial, worker: str) -> Iterator[None]:
        """Run a block during which the trial certainly is this worker's."""
        with self._run.database.lock():
            self.verify(entry, worker)
            yield

    def finish(
        self,
        entry: QueuedTrial,
        state: TrialState,
        record: TrialRecord,
        values: Sequence[float] | None = None,
    ) -> None:
        """Add what is set in `record` to the trial's attributes, and end it."""
        for key, value in (record.attributes() | {"finished": round(time.time(), 3)}).items():
            self._storage.set_trial_user_attr(entry.id, key, value)
        self._settle_candidates(entry, TrialState.FAIL)
        try:
            self._before_finish(entry, state, values)
        finally:
            self._storage.set_trial_state_values(entry.id, state, values)
            self._run.folder.checkpoint(entry.label).unlink(missing_ok=True)

    def fail(self, entry: QueuedTrial, reason: str) -> None:
        self.finish(entry, TrialState.FAIL, TrialRecord(failure=reason))

    def release(self, entry: QueuedTrial) -> None:
        """Put a trial back, for any worker to go on with."""
        self._settle_candidates(entry, TrialState.WAITING)
        self._storage.set_trial_state_values(entry.id, TrialState.WAITING)

    def recover(self, is_alive: Callable[[str], bool], *, crashed: bool = True) -> None:
        """Release the trials of dead workers. Call it under the lock."""
        for entry in self.entries():
            attributes = entry.trial.system_attrs
            if entry.state != TrialState.RUNNING or is_alive(attributes[_WORKER]):
                continue
            checkpoint = self._run.folder.checkpoint(entry.label)
            reached = checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0
            reached_before, n_crashes = attributes.get(_CRASHES, (0, 0))
            n_crashes = int(crashed) + (n_crashes if reached == reached_before else 0)
            if n_crashes >= MAX_CRASHES:
                self.fail(
                    entry, f"its worker died {n_crashes} times at the same point, perhaps for lack of memory"
                )
                continue
            if crashed:
                log.warning(
                    f"The worker on {entry.label} is gone; its tree will go on from the last checkpoint."
                )
            self._storage.set_trial_system_attr(entry.id, _CRASHES, [reached, n_crashes])
            self.release(entry)

    def _entry(self, study: StoredStudy, trial: FrozenTrial) -> QueuedTrial:
        """A finished trial is kept with its parsed record, since each claim reads them all under the lock."""
        kind: Kind = "trial"
        if study is self._run.finals:
            kind = "round" if trial.user_attrs.get("budget", {}).get("seconds") else "final"
        entry = QueuedTrial(kind, study, trial)
        return (
            self._finished.setdefault((study.name, trial.number), entry)
            if trial.state.is_finished()
            else entry
        )

    def _settle_candidates(self, entry: QueuedTrial, state: TrialState) -> None:
        """The unfinished trial of a tree's growth study shares the fate of the tree."""
        name = self._run.growth_study_name(entry.tree)
        if self._run.database.has_study(name):
            growth = StoredStudy(self._run.database, name)
            for trial in growth.study.get_trials(
                deepcopy=False, states=(TrialState.RUNNING, TrialState.WAITING)
            ):
                self._storage.set_trial_state_values(growth.trial_id(trial), state)


def results_of(entries: Sequence[QueuedTrial]) -> list[TrialResult]:
    infeasible = {
        each.trial.number
        for each in outer_trials(entries)
        if max(each.trial.constraints.values(), default=0) > 0
    }
    return [
        TrialResult(
            entry.kind,
            entry.label,
            entry.tree,
            tuple(entry.trial.values),
            entry.nll,
            entry.record,
            is_feasible=entry.tree.trial not in infeasible,
        )
        for entry in entries
        if entry.state == TrialState.COMPLETE
    ]


def outer_trials(entries: Sequence[QueuedTrial]) -> list[QueuedTrial]:
    return [entry for entry in entries if entry.kind == "trial"]
