"""A worker: it claims what the planner names next, until the search is over."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import closing, suppress

import torch
from optuna.distributions import IntDistribution
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger, Superseded
from ant_nas.search.planner import NewFinal, NewTrial, Planner, Wait
from ant_nas.search.presence import Presence
from ant_nas.search.results import check_failures, publish_best
from ant_nas.search.run import Run
from ant_nas.search.run_folder import RunFolder
from ant_nas.search.storage import DatabaseError, quiet_optuna
from ant_nas.search.task import Bench, Task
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


class Dismissed(BaseException):
    """The process that started the search has stopped it, or has died."""


def work(
    job: Job,
    data: Dataset,
    device: str,
    token: str | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    knobs = job.study.settings.experimental
    with (
        quiet_optuna(),
        Presence(RunFolder(job.out).live, knobs.grace_seconds, token) as presence,
        suppress(Dismissed),
    ):
        presence.activity = "starting"
        run = Run.open(job.out, job.storage, patience=knobs.outage_seconds, grace=knobs.grace_seconds)
        with closing(run.database):
            worker = _Worker(job, run, data.to(torch.device(device)), presence)
            on_ready()
            worker.work()


class _Worker:
    def __init__(self, job: Job, run: Run, data: Dataset, presence: Presence) -> None:
        self._job, self._run, self._presence, self._ledger = job, run, presence, Ledger(run)
        self._settings, self._looked_at = job.study.settings, 0.0
        self._bench = Bench(job, run, self._ledger, data, presence.token, self._tick)
        self._budget, self._deadline = self._plan_time(data)
        self._planner = Planner(self._settings, self._budget, job.started)

    def work(self) -> None:
        while True:
            self._tick("waiting")
            claim = self._claim()
            if claim is None:
                return
            if isinstance(claim, Wait):
                time.sleep(0.25)
            else:
                self._carry_out(*claim)

    def _plan_time(self, data: Dataset) -> tuple[Budget, float]:
        """The budget of this invocation's trials, and the moment by which training must end."""
        wanted, deadline, space = Budget(), math.inf, self._job.study.space
        if seconds := self._settings.time:
            pace = Pace.measure(space.configure(space.start()), data)
            n_scored = (
                len(data.validation)
                + 3 * len(data.selection)
                + self._job.n_test_rows * self._settings.ensemble.size
            )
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

    def _claim(self) -> tuple[Entry, float] | Wait | None:
        with self._run.database.lock():
            self._ledger.recover(self._presence.is_alive)
            entries, deadline = self._ledger.entries(), self._deadline
            check_failures(entries, self._job.started)
            n_workers = max(self._job.n_workers, len(self._presence.activities()))
            move = self._planner.next_move(entries, deadline - time.time(), n_workers)
            if move is None or isinstance(move, Wait):
                return move
            if isinstance(move, NewTrial):
                move = self._add_trial(entries)
            elif isinstance(move, NewFinal):
                deadline = time.time() + move.seconds
                move = self._add_final(move)
            self._ledger.claim(move, self._presence.token)
        return move, deadline

    def _add_trial(self, entries: list[Entry]) -> Entry:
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

    def _carry_out(self, entry: Entry, deadline: float) -> None:
        try:
            try:
                Task(self._bench, entry, deadline).carry_out()
            except (Superseded, UpdateFinishedTrialError, OSError, DatabaseError):
                raise
            except Exception as error:
                log.debug(f"{entry.label} failed", exc_info=True)
                with self._ledger.holding(entry, self._presence.token):
                    self._ledger.finish(entry, TrialState.FAIL, {"failure": describe_failure(error)})
        except (Superseded, UpdateFinishedTrialError):
            log.warning(f"Another worker took over {entry.label} while this one was paused.")
            return
        except BaseException:
            self._give_back(entry)
            raise
        with self._run.database.lock():
            publish_best(self._run, self._settings.ensemble)

    def _give_back(self, entry: Entry) -> None:
        """If this fails too, the next invocation finds the trial without its worker and does the same."""
        self._run.database.patience = 1
        with suppress(Superseded, OSError, SearchError), self._ledger.holding(entry, self._presence.token):
            self._ledger.give_back(entry)

    def _tick(self, activity: str) -> None:
        self._presence.activity = activity
        if time.time() - self._looked_at > 0.5:
            self._looked_at = time.time()
            if self._presence.is_dismissed_by(self._job.supervisor):
                raise Dismissed
