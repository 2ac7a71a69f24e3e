"""A worker: it carries out what the scheduler gives it, until the search is over."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

import torch
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger, Superseded
from ant_nas.search.planner import Wait
from ant_nas.search.presence import Presence
from ant_nas.search.results import publish_best
from ant_nas.search.run import Run
from ant_nas.search.run_folder import RunFolder
from ant_nas.search.scheduler import Scheduler
from ant_nas.search.storage import DatabaseError, quiet_optuna
from ant_nas.search.task import Bench, Task
from ant_nas.training.failures import check_device, describe_failure

log = logging.getLogger(__name__)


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
            data = data.to(torch.device(device))
            scheduler, worker = Scheduler(job, run, data), Worker(job, run, data, presence)
            on_ready()
            while True:
                worker.tick("waiting")
                claim = scheduler.claim(presence)
                if claim is None:
                    return
                if isinstance(claim, Wait):
                    time.sleep(0.25)
                else:
                    worker.carry_out(*claim)


class Worker:
    def __init__(
        self,
        job: Job,
        run: Run,
        data: Dataset,
        presence: Presence,
        on_check: Callable[[float], None] = lambda nll: None,
    ) -> None:
        self._job, self._run, self._presence, self._ledger = job, run, presence, Ledger(run)
        self._bench = Bench(job, run, self._ledger, data, presence.token, self.tick, on_check)
        self._looked_at = 0.0

    def carry_out(self, entry: Entry, deadline: float) -> None:
        """Finish a claimed trial, if need be as failed. If this worker is stopped, give the trial back."""
        try:
            try:
                Task(self._bench, entry, deadline).carry_out()
            except (Superseded, UpdateFinishedTrialError, OSError, DatabaseError):
                raise
            except Exception as error:
                log.debug(f"{entry.label} failed", exc_info=True)
                with self._ledger.holding(entry, self._presence.token):
                    self._ledger.finish(entry, TrialState.FAIL, {"failure": describe_failure(error)})
                check_device(self._bench.data.train.device)
        except (Superseded, UpdateFinishedTrialError):
            log.warning(f"Another worker took over {entry.label} while this one was paused.")
            return
        except BaseException:
            self._give_back(entry)
            raise
        with self._run.database.lock():
            publish_best(self._run, self._job.study.settings.ensemble)

    def tick(self, activity: str) -> None:
        self._presence.activity = activity
        if time.time() - self._looked_at > 0.5:
            self._looked_at = time.time()
            if self._presence.is_dismissed_by(self._job.supervisor):
                raise Dismissed

    def _give_back(self, entry: Entry) -> None:
        """If this fails too, the next invocation finds the trial without its worker and does the same."""
        self._run.database.patience = 1
        with suppress(Superseded, OSError, SearchError), self._ledger.holding(entry, self._presence.token):
            self._ledger.give_back(entry)
