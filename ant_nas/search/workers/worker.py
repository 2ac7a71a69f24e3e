"""A worker: it runs the trials that the scheduler gives it, until the search is over."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import torch
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from ant_nas.common.budget import Budget
from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.growth.callbacks import Callback
from ant_nas.search.best import publish_best
from ant_nas.search.policy.planner import Wait
from ant_nas.search.policy.scheduler import Scheduler
from ant_nas.search.policy.steering import SteeredStudy, SteeringError
from ant_nas.search.run.database import DatabaseError, quiet_optuna
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.run.queue import QueuedTrial, TrialLost, TrialQueue
from ant_nas.search.run.run import Run
from ant_nas.search.workers.fold_runner import FoldRunner
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job, Poll
from ant_nas.search.workers.trial_runner import TrialRunner, WorkerContext
from ant_nas.training.failures import check_device, describe_failure

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25
"""A worker with nothing to do looks at the queue this often."""


class WorkerStopped(BaseException):
    """The process that started the search has stopped it, or has died."""


def work(
    job: Job,
    data: Dataset,
    device: str,
    token: str | None = None,
    on_ready: Callable[[], None] = lambda: None,
    poll: Poll = lambda: None,
) -> None:
    """Claim and run trials until the search is over, and then folds."""
    experimental = job.study.settings.experimental
    with (
        quiet_optuna(),
        Heartbeat(RunFolder(job.out).live, experimental.grace_seconds, token) as heartbeat,
        suppress(WorkerStopped),
    ):
        heartbeat.activity = "starting"
        run = Run.open(
            job.out, job.storage, patience=experimental.outage_seconds, grace=experimental.grace_seconds
        )
        with closing(run.database):
            placed = data.to(torch.device(device))
            scheduler = Scheduler(job, run, placed)
            worker = Worker(job, run, placed, heartbeat)
            on_ready()
            while True:
                worker.set_activity("waiting")
                claim = scheduler.claim(heartbeat)
                if claim is None:
                    break
                if isinstance(claim, Wait):
                    time.sleep(_IDLE_SECONDS)
                else:
                    worker.run_trial(*claim)
                    worker.await_callbacks(claim[0], poll)
            if job.study.settings.folds:
                budget = scheduler.budget.less(-job.fold_seconds)  # The trials' time ends before theirs.
                worker.await_winner(budget)
                FoldRunner(job, run, data, torch.device(device), worker.set_activity).run(heartbeat, budget)


class Worker:
    """Runs claimed trials, so that whatever happens each ends as finished, released or another's."""

    def __init__(
        self,
        job: Job,
        run: Run,
        data: Dataset,
        heartbeat: Heartbeat,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._job = job
        self._run = run
        self._heartbeat = heartbeat
        self._steered = SteeredStudy(run, job.steering, job.supervisor)
        self._queue = TrialQueue(run, self._steered.after_trial)
        self._context = WorkerContext(
            job, run, self._queue, self._steered, data, heartbeat.token, self.set_activity, callbacks
        )
        self._looked_at = 0.0

    def run_trial(self, entry: QueuedTrial, budget: Budget) -> None:
        """Finish a claimed trial, if need be as failed. If this worker is stopped, release the trial."""
        try:
            try:
                TrialRunner(self._context, entry, budget).run()
            except (TrialLost, UpdateFinishedTrialError, OSError, DatabaseError, SteeringError):
                raise
            except Exception as error:
                log.debug(f"{entry.label} failed", exc_info=True)
                with self._queue.holding(entry, self._heartbeat.token):
                    self._queue.fail(entry, describe_failure(error))
                check_device(self._context.data.train.device)
        except (TrialLost, UpdateFinishedTrialError):
            log.warning(f"Another worker took over {entry.label} while this one was paused.")
            return
        except BaseException:
            self._release(entry)
            raise
        with self._run.database.lock():
            publish_best(self._run, self._job.study.settings.ensemble)

    def await_callbacks(self, entry: QueuedTrial, poll: Poll) -> None:
        """As in Optuna, a callback can stop the study before this worker begins another trial."""
        poll()
        while self._steered.awaits_callbacks(entry) and self._queue.is_finished(entry):
            self.set_activity("waiting for the callbacks")
            time.sleep(0.05)
            poll()

    def await_winner(self, budget: Budget) -> None:
        """When the trials' time is up, other workers may still be scoring a tree that will win."""
        while budget.left > 0:
            with self._run.database.lock():
                self._queue.recover(self._heartbeat.is_alive)
                if all(entry.state != TrialState.RUNNING for entry in self._queue.entries()):
                    return
            self.set_activity("waiting")
            time.sleep(_IDLE_SECONDS)

    def set_activity(self, activity: str) -> None:
        """Show what this worker is doing, and raise `WorkerStopped` if it must stop."""
        self._heartbeat.activity = activity
        if time.time() - self._looked_at > 0.5:
            self._looked_at = time.time()
            if self._heartbeat.is_stopped_by(self._job.supervisor):
                raise WorkerStopped

    def _release(self, entry: QueuedTrial) -> None:
        """If this fails too, the next invocation finds the trial without its worker and does the same."""
        self._run.database.patience = 1
        with suppress(TrialLost, OSError, SearchError), self._queue.holding(entry, self._heartbeat.token):
            self._queue.release(entry)
