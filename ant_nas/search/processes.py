"""Workers in processes of their own on this machine, replaced when they die or hang."""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.search import handoff
from ant_nas.search.devices import Slot
from ant_nas.search.job import Job
from ant_nas.search.presence import Presence, new_token

log = logging.getLogger(__name__)

_MAX_FALSE_STARTS = 3
"""A slot is given up when this many of its workers in a row die before they begin to work."""


def run_in_processes(slots: Sequence[Slot], job: Job, data: Dataset, supervisor: Presence) -> None:
    parcel = handoff.pack(job, data)
    workers: list[_Process] = []
    try:
        workers.extend(_Process(slot, parcel) for slot in slots)
        while workers:
            time.sleep(0.1)
            for worker in list(workers):
                if worker.is_running(supervisor):
                    continue
                workers.remove(worker)
                worker.stop()
                if worker.error:
                    raise worker.error
                if worker.exit_code:
                    workers.append(worker.replacement(parcel))
    finally:
        for worker in workers:
            worker.stop()


class _Process:
    """The worker ends when its standard input closes, which it does however this process ends."""

    error: BaseException | None = None

    def __init__(self, slot: Slot, parcel: bytes, n_false_starts: int = 0) -> None:
        self._slot, self._token = slot, new_token()
        self._n_false_starts, self._has_worked = n_false_starts, False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ant_nas.search.worker_process", slot.own_device, self._token],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | slot.environment
            | {"PYTHONPATH": os.pathsep.join(p or os.curdir for p in sys.path)},
        )
        self._channel = threading.Thread(target=self._converse, args=(parcel,), daemon=True)
        self._channel.start()

    @property
    def exit_code(self) -> int:
        return self._process.returncode

    def is_running(self, supervisor: Presence) -> bool:
        if self._process.poll() is None and supervisor.is_silent(self._token):
            log.warning(f"The worker with process id {self._process.pid} has stopped answering.")
            return False
        return self._process.returncode is None

    def replacement(self, parcel: bytes) -> "_Process":
        n_false_starts = 0 if self._has_worked else self._n_false_starts + 1
        if n_false_starts >= _MAX_FALSE_STARTS:
            raise SearchError(
                f"Workers on {self._slot.device} die as they start, with exit code {self.exit_code}."
            )
        log.warning(
            f"A worker on {self._slot.device} ended with exit code {self.exit_code}; starting another."
        )
        return _Process(self._slot, parcel, n_false_starts)

    def stop(self) -> None:
        """Killing is safe: files are replaced atomically, and the supervisor gives the trial back."""
        self._process.kill()
        self._process.wait()
        self._channel.join()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def _converse(self, parcel: bytes) -> None:
        """Send the job, then pass on the worker's log records and keep its error."""
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            pickle.dump(parcel, self._process.stdin)
            self._process.stdin.flush()
            while True:
                message = pickle.load(self._process.stdout)
                if isinstance(message, logging.LogRecord):
                    logging.getLogger(message.name).handle(message)
                elif isinstance(message, BaseException):
                    self.error = message
                else:
                    self._has_worked = True
