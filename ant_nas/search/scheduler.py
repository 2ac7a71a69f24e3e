"""Turning the planner's moves into trials in the database."""

import math
import time
from collections.abc import Sequence

from optuna.distributions import IntDistribution

from ant_nas.data.dataset import Dataset
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger
from ant_nas.search.planner import NewFinal, NewTrial, Planner, Wait
from ant_nas.search.presence import Presence
from ant_nas.search.results import check_failures
from ant_nas.search.run import Run
from ant_nas.search.tuner import Tuner
from ant_nas.training.budget import Budget
from ant_nas.training.pace import Pace
from ant_nas.training.seeding import derive

_SAME_BUDGET = 2.5
"""An invocation keeps to an earlier budget whose effort is within this factor of the one it would choose."""
_CLOSING_SECONDS = 2.0
"""For writing the results, besides scoring."""
_ANY = IntDistribution(0, 1_000_000)


class Scheduler:
    deadline: float
    """The moment by which training must end."""

    def __init__(self, job: Job, run: Run, data: Dataset) -> None:
        self._job, self._run, self._ledger, self._settings = job, run, Ledger(run), job.study.settings
        self._budget, self.deadline = self._plan_time(data)
        self._planner = Planner(self._settings, self._budget, job.started)

    def claim(self, presence: Presence) -> tuple[Entry, float] | Wait | None:
        """A worker's next task with its deadline, or None if the search is over."""
        with self._run.database.lock():
            self._ledger.recover(presence.is_alive)
            entries, deadline = self._ledger.entries(), self.deadline
            check_failures(entries, self._job.started)
            n_workers = max(self._job.n_workers, len(presence.activities()))
            move = self._planner.next_move(entries, deadline - time.time(), n_workers)
            if move is None or isinstance(move, Wait):
                return move
            if isinstance(move, NewTrial):
                move = self._add_trial(entries)
            elif isinstance(move, NewFinal):
                deadline = time.time() + move.seconds
                move = self._add_final(move)
            self._ledger.claim(move, presence.token)
        return move, deadline

    def offer_trial(self) -> Entry | None:
        """Queue a trial for another program to run, unless the trials or their time are used up."""
        with self._run.database.lock():
            entries = self._ledger.entries()
            check_failures(entries, self._job.started)
            if not entries or self._planner.wants_trial(entries, self.deadline - time.time(), 1):
                return self._add_trial(entries)
        return None

    def _plan_time(self, data: Dataset) -> tuple[Budget, float]:
        """The budget of this invocation's trials, and its deadline."""
        wanted, deadline, space = Budget(), math.inf, self._job.study.space
        if seconds := self._settings.time:
            pace = Pace.measure(space.configure(space.start()), data)
            n_tested = self._job.n_test_rows * self._settings.ensemble.size
            n_scored = len(data.validation) + 3 * len(data.selection) + n_tested
            closing_seconds = min(seconds / 3, _CLOSING_SECONDS + pace.scoring_seconds(n_scored))
            deadline = self._job.started + seconds - closing_seconds
            wanted = pace.budget(seconds, self._settings.experimental.trial_share)
        with self._run.database.lock():
            earlier = [Budget(**budget) for budget in self._run.recall("budgets", [])]
            for budget in reversed(earlier):
                if not seconds or 1 / _SAME_BUDGET <= budget.effort / wanted.effort <= _SAME_BUDGET:
                    return budget, deadline
            self._run.remember("budgets", [budget.model_dump() for budget in (*earlier, wanted)])
        return wanted, deadline

    def _add_trial(self, entries: Sequence[Entry]) -> Entry:
        trials, space = [entry.trial for entry in entries if entry.kind == "trial"], self._job.study.space
        seed = derive(self._settings.seed, len(trials))
        params = Tuner(trials, self._budget, len(self._run.trials.directions)).propose(space, seed)
        facts = {"budget": self._budget.model_dump(), "seed": seed}
        return self._ledger.add("trial", params, space.distributions(params), facts)

    def _add_final(self, move: NewFinal) -> Entry:
        params = move.tree._asdict()
        budget = Budget(effort=self._budget.effort).model_dump()
        facts = {"budget": budget, "seed": derive(self._settings.seed, *move.tree), "tree": list(move.tree)}
        return self._ledger.add("final", params, dict.fromkeys(params, _ANY), facts)
