"""The outer study as an NNI tuner. It queues trials in the run's database, and NNI's trials claim them."""

import logging
import threading
from typing import Any

from optuna.trial import TrialState

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.nni.hpo.reporting import LABEL
from ant_nas.nni.hpo.spaces import to_nni_parameters
from ant_nas.nni.imports import nni_module
from ant_nas.nni.manager import Manager
from ant_nas.search.policy.scheduler import Scheduler
from ant_nas.search.run.queue import QueuedTrial, TrialQueue
from ant_nas.search.run.records import TrialRecord
from ant_nas.search.run.run import Run
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job

log = logging.getLogger(__name__)
nni = nni_module()
Tuner: Any = nni_module("nni.tuner").Tuner


class StudyTuner(Tuner):
    is_exhausted: bool
    """Whether it has told NNI that there are no more trials."""

    def __init__(self, run: Run, job: Job, data: Dataset, manager: Manager) -> None:
        super().__init__()
        self._run = run
        self._job = job
        self._manager = manager
        self._queue = TrialQueue(run)
        self.scheduler = Scheduler(job, run, data)
        self.is_exhausted = False
        self._offered: set[str] = set()
        self._lock = threading.RLock()
        self.recover()

    def generate_parameters(self, parameter_id: int, **_: Any) -> dict[str, Any]:
        with self._lock:
            self.settle()
            try:
                entry = self._left_waiting() or self.scheduler.offer_trial()
            except SearchError as error:
                log.warning(str(error))
                entry = None
            if entry is None:
                self.is_exhausted = True
                raise nni.NoMoreTrialError
            self._offered.add(entry.label)
        return {LABEL: entry.label, **to_nni_parameters(self._job.study.space, entry.trial.params)}

    def settle(self) -> list[QueuedTrial]:
        """Record the trials that NNI has ended before they could end themselves. Give those still to end."""
        with self._lock:
            jobs = {job.parameters.get(LABEL): job for job in self._manager.trials()}
            self._offered.update(filter(None, jobs))
            with self._run.database.lock():
                unfinished = [e for e in self._queue.entries() if not e.state.is_finished()]
                for entry in list(unfinished):
                    if (job := jobs.get(entry.label)) is None or job.is_active:
                        continue
                    # A trial that NNI stops gives itself back. One that was killed could not.
                    if job.ended_by_signal and entry.state == TrialState.WAITING:
                        self._queue.finish(entry, TrialState.PRUNED, TrialRecord(stopped="in NNI"))
                    else:
                        reason = f"its process ended early; see the log of the NNI trial {job.id}"
                        self._queue.fail(entry, reason)
                    unfinished.remove(entry)
            return [entry for entry in unfinished if entry.label in self._offered]

    def recover(self) -> None:
        """Give back the trials of processes that are gone."""
        grace = self._job.study.settings.experimental.grace_seconds
        with Heartbeat(self._run.folder.live, grace) as heartbeat, self._run.database.lock():
            self._queue.recover(heartbeat.is_alive, crashed=False)

    def receive_trial_result(self, *_: Any, **__: Any) -> None:
        """A trial writes its own result into the database, and `settle` sees to those that cannot."""

    def update_search_space(self, search_space: Any) -> None:
        """The space is the study's."""

    def _left_waiting(self) -> QueuedTrial | None:
        waiting = (e for e in self._queue.entries() if e.state == TrialState.WAITING and e.is_drawn)
        return next((e for e in waiting if e.kind == "trial" and e.label not in self._offered), None)
