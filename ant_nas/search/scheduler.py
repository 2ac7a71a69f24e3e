"""Turning the planner's moves into trials in the database."""

import logging
import math
import time
from collections.abc import Sequence

from optuna.distributions import IntDistribution
from optuna.trial import TrialState

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger
from ant_nas.search.planner import NewFinal, NewTrial, Planner, Wait
from ant_nas.search.presence import Presence
from ant_nas.search.results import hopelessness
from ant_nas.search.run import Run
from ant_nas.search.tuner import Tuner
from ant_nas.training.budget import Budget
from ant_nas.training.failures import describe_failure
from ant_nas.training.pace import Pace
from ant_nas.training.seeding import derive

log = logging.getLogger(__name__)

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
        wanted, self.deadline = self._plan_time(data)
        self._budget = self._agree_on(wanted)
        self._planner = Planner(self._settings, self._budget, job.started)

    def claim(self, presence: Presence) -> tuple[Entry, float] | Wait | None:
        """A worker's next task with its deadline, or None if the search is over."""
        with self._run.database.lock():
            self._ledger.recover(presence.is_alive)
            entries, deadline = self._ledger.entries(), self.deadline
            is_failing = self._is_failing(entries)
            n_workers = max(self._job.n_workers, len(presence.activities()))
            move = self._planner.next_move(entries, deadline - time.time(), n_workers)
            if move is None or isinstance(move, Wait):
                return move
            if isinstance(move, NewTrial):
                if is_failing:
                    return Wait()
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
            self._is_failing(entries)  # NNI cannot be told to wait
            if not entries or self._planner.wants_trial(entries, self.deadline - time.time(), 1):
                return self._add_trial(entries)
        return None

    def _is_failing(self, entries: Sequence[Entry]) -> bool:
        """Whether trials keep failing alike. Unless another may still succeed, that is the end."""
        reason = hopelessness(entries, self._job.started)
        if reason and all(entry.trial.state.is_finished() for entry in entries):
            raise SearchError(reason)
        return bool(reason)

    def _plan_time(self, data: Dataset) -> tuple[Budget, float]:
        """The budget that suits this invocation's trials, and its deadline."""
        seconds, space = self._settings.time, self._job.study.space
        if not seconds:
            return Budget(), math.inf
        try:
            pace = Pace.measure(space.starting_settings(), data)
        except Exception as error:  # the trials will record it, and smaller trees may work
            log.warning(f"The training speed could not be measured: {describe_failure(error)}")
            budget, scoring = Budget(seconds=round(seconds / 4, 1)), 0.05 * seconds
        else:
            budget = pace.budget(seconds, self._settings.experimental.trial_share)
            scoring = pace.scoring_seconds(len(data.validation) + 3 * len(data.selection))
            scoring += pace.cpu_scoring_seconds(self._job.n_test_rows * self._settings.ensemble.size)
        return budget, self._job.started + seconds - min(seconds / 3, _CLOSING_SECONDS + scoring)

    def _agree_on(self, wanted: Budget) -> Budget:
        """An earlier budget if no trial is left, or if it is near enough: trials then stay comparable."""
        with self._run.database.lock():
            trials = self._run.trials.get_trials(deepcopy=False)
            if len(trials) >= (self._settings.trials or math.inf):
                complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
                return Budget(**(complete or trials)[-1].user_attrs["budget"])
            earlier = [Budget(**budget) for budget in self._run.recall("budgets", [])]
            most = _SAME_BUDGET if self._settings.time else math.inf
            for budget in reversed(earlier):
                if 1 / _SAME_BUDGET <= budget.effort / wanted.effort <= most:
                    return budget
            self._run.remember("budgets", [budget.model_dump() for budget in (*earlier, wanted)])
        return wanted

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
