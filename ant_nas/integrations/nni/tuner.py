"""The outer study as an NNI tuner. It queues trials in the run's database, and NNI's trials claim them."""

import logging
import threading
from typing import Any

from optuna.trial import TrialState

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.integrations.nni import nni_module
from ant_nas.integrations.nni.manager import Manager
from ant_nas.integrations.nni.spaces import to_nni_parameters
from ant_nas.integrations.nni.trial import LABEL
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger
from ant_nas.search.presence import Presence
from ant_nas.search.run import Run
from ant_nas.search.scheduler import Scheduler

log = logging.getLogger(__name__)
nni = nni_module()
Tuner: Any = nni_module("nni.tuner").Tuner


class StudyTuner(Tuner):
    is_exhausted: bool
    """Whether it has told NNI that there are no more trials."""

    def __init__(self, run: Run, job: Job, data: Dataset, manager: Manager) -> None:
        super().__init__()
        self._run, self._job, self._manager, self._ledger = run, job, manager, Ledger(run)
        self.scheduler, self.is_exhausted = Scheduler(job, run, data), False
        self._offered: set[str] = set()
        self._turn = threading.RLock()
        self.recover()

    def generate_parameters(self, parameter_id: int, **_: Any) -> dict[str, Any]:
        with self._turn:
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

    def settle(self) -> list[Entry]:
        """Record the trials that NNI has ended before they could end themselves. Give those still to end."""
        with self._turn:
            jobs = {job.parameters.get(LABEL): job for job in self._manager.trials()}
            self._offered.update(filter(None, jobs))
            with self._run.database.lock():
                unfinished = [e for e in self._ledger.entries() if not e.trial.state.is_finished()]
                for entry in list(unfinished):
                    if (job := jobs.get(entry.label)) is None or job.is_active:
                        continue
                    # A trial that NNI stops gives itself back. One that was killed could not.
                    if job.ended_by_signal and entry.trial.state == TrialState.WAITING:
                        self._ledger.finish(entry, TrialState.PRUNED, {"stopped": "in NNI"})
                    else:
                        reason = f"its process ended early; see the log of the NNI trial {job.id}"
                        self._ledger.finish(entry, TrialState.FAIL, {"failure": reason})
                    unfinished.remove(entry)
            return [entry for entry in unfinished if entry.label in self._offered]

    def recover(self) -> None:
        """Give back the trials of processes that are gone."""
        grace = self._job.study.settings.experimental.grace_seconds
        with Presence(self._run.folder.live, grace) as presence, self._run.database.lock():
            self._ledger.recover(presence.is_alive, crashed=False)

    def receive_trial_result(self, *_: Any, **__: Any) -> None:
        """A trial writes its own result into the database, and `settle` sees to those that cannot."""

    def update_search_space(self, search_space: Any) -> None:
        """The space is the study's."""

    def _left_waiting(self) -> Entry | None:
        waiting = (e for e in self._ledger.entries() if e.trial.state == TrialState.WAITING)
        return next((e for e in waiting if e.kind == "trial" and e.label not in self._offered), None)
