"""Trials as work that is claimed, given back and finished.

A trial that loses its worker returns to WAITING and keeps its number, its parameters and its checkpoint,
so it is never counted twice. All that changes who holds a trial runs under the database's lock.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from ant_nas.search.outcomes import Outcome, TreeKey
from ant_nas.search.run import Run

log = logging.getLogger(__name__)

MAX_CRASHES = 3
"""A trial fails once this many workers have died on it without reaching a new checkpoint."""


class Superseded(Exception):
    """This worker was taken for dead, and its trial is no longer its own."""


@dataclass(frozen=True)
class Entry:
    """A trial of the outer study, or a final refinement."""

    kind: str
    study: optuna.Study
    trial: FrozenTrial

    @property
    def label(self) -> str:
        return f"{self.kind}-{self.trial.number}"

    @property
    def tree(self) -> TreeKey:
        return TreeKey.of(self.trial)

    @property
    def id(self) -> int:
        return self.trial._trial_id


class Ledger:
    def __init__(self, run: Run) -> None:
        self._run, self._storage = run, run.database.storage
        self._studies = {"trial": run.trials, "final": run.finals}

    def entries(self) -> list[Entry]:
        return [
            Entry(kind, study, t)
            for kind, study in self._studies.items()
            for t in study.get_trials(deepcopy=False)
        ]

    def outcomes(self) -> list[Outcome]:
        return outcomes_of(self.entries())

    def growth_study_name(self, tree: TreeKey) -> str:
        return f"{self._run.name}/growth/{tree}"

    def add(
        self,
        kind: str,
        params: dict[str, Any],
        distributions: dict[str, BaseDistribution],
        facts: dict[str, Any],
    ) -> Entry:
        """Queue a trial. Call it under the lock."""
        study = self._studies[kind]
        template = optuna.trial.create_trial(
            state=TrialState.WAITING, params=params, distributions=distributions, user_attrs=facts
        )
        trial_id = self._storage.create_new_trial(
            self._storage.get_study_id_from_name(study.study_name), template
        )
        return Entry(kind, study, self._storage.get_trial(trial_id))

    def claim(self, entry: Entry, worker: str) -> None:
        """Call it under the lock."""
        self._storage.set_trial_system_attr(entry.id, "ant_nas:worker", worker)
        self._storage.set_trial_state_values(entry.id, TrialState.RUNNING)

    def verify(self, entry: Entry, worker: str) -> None:
        trial = self._storage.get_trial(entry.id)
        if trial.state != TrialState.RUNNING or trial.system_attrs["ant_nas:worker"] != worker:
            raise Superseded

    @contextmanager
    def holding(self, entry: Entry, worker: str) -> Iterator[None]:
        """Run a block during which the trial certainly is this worker's."""
        with self._run.database.lock():
            self.verify(entry, worker)
            yield

    def finish(
        self, entry: Entry, state: TrialState, facts: Mapping[str, Any], values: Sequence[float] | None = None
    ) -> None:
        for key, value in {**facts, "finished": round(time.time(), 3)}.items():
            self._storage.set_trial_user_attr(entry.id, key, value)
        self._settle_candidates(entry, TrialState.FAIL)
        self._storage.set_trial_state_values(entry.id, state, values)
        self._run.folder.checkpoint(entry.label).unlink(missing_ok=True)

    def give_back(self, entry: Entry) -> None:
        self._settle_candidates(entry, TrialState.WAITING)
        self._storage.set_trial_state_values(entry.id, TrialState.WAITING)

    def recover(self, is_alive: Callable[[str], bool], *, crashed: bool = True) -> None:
        """Give back the trials of dead workers. Call it under the lock."""
        for entry in self.entries():
            attrs = entry.trial.system_attrs
            if entry.trial.state != TrialState.RUNNING or is_alive(attrs["ant_nas:worker"]):
                continue
            checkpoint = self._run.folder.checkpoint(entry.label)
            reached = checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0
            reached_before, n_crashes = attrs.get("ant_nas:crashes", (0, 0))
            n_crashes = int(crashed) + (n_crashes if reached == reached_before else 0)
            if n_crashes >= MAX_CRASHES:
                reason = f"its worker died {n_crashes} times at the same point, perhaps for lack of memory"
                self.finish(entry, TrialState.FAIL, {"failure": reason})
                continue
            if crashed:
                log.warning(
                    f"The worker on {entry.label} is gone; its tree will go on from the last checkpoint."
                )
            self._storage.set_trial_system_attr(entry.id, "ant_nas:crashes", [reached, n_crashes])
            self.give_back(entry)

    def _settle_candidates(self, entry: Entry, state: TrialState) -> None:
        """The unfinished trial of a tree's growth study shares the fate of the tree."""
        name = self.growth_study_name(entry.tree)
        if self._run.database.has_study(name):
            unfinished = (TrialState.RUNNING, TrialState.WAITING)
            for trial in self._storage.get_all_trials(
                self._storage.get_study_id_from_name(name), False, unfinished
            ):
                self._storage.set_trial_state_values(trial._trial_id, state)


def outcomes_of(entries: Sequence[Entry]) -> list[Outcome]:
    return [
        Outcome.of(entry.kind, entry.trial) for entry in entries if entry.trial.state == TrialState.COMPLETE
    ]
