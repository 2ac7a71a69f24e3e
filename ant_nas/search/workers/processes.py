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
from ant_nas.search.workers.devices import Slot
from ant_nas.search.workers.heartbeat import Heartbeat, new_token
from ant_nas.search.workers.job import Job, Poll
from ant_nas.search.workers.payload import pack

log = logging.getLogger(__name__)

_MAX_FAILED_STARTS = 3
"""A slot is given up when this many of its workers in a row die before they begin to work."""


def run_in_processes(
    slots: Sequence[Slot], poll: Poll, job: Job, data: Dataset, supervisor: Heartbeat
) -> None:
    payload = pack(job, data)
    workers: list[_Process] = []
    try:
        workers.extend(_Process(slot, payload) for slot in slots)
        while workers:
            time.sleep(0.1)
            poll()
            for worker in list(workers):
                if worker.is_running(supervisor):
                    continue
                workers.remove(worker)
                worker.stop()
                if worker.error:
                    raise worker.error
                if worker.exit_code:
                    workers.append(worker.replacement(payload))
    finally:
        for worker in workers:
            worker.stop()


class _Process:
    """The worker ends when its standard input closes, which it does however this process ends."""

    error: BaseException | None = None

    def __init__(self, slot: Slot, payload: bytes, n_failed_starts: int = 0) -> None:
        self._slot = slot
        self._token = new_token()
        self._n_failed_starts = n_failed_starts
        self._has_worked = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ant_nas.search.workers.process_main", slot.own_device, self._token],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | slot.environment
            | {"PYTHONPATH": os.pathsep.join(p or os.curdir for p in sys.path)},
        )
        self._channel = threading.Thread(target=self._communicate, args=(payload,), daemon=True)
        self._channel.start()

    @property
    def exit_code(self) -> int:
        return self._process.returncode

    def is_running(self, supervisor: Heartbeat) -> bool:
        if self._process.poll() is None and supervisor.is_silent(self._token):
            log.warning(f"The worker with process id {self._process.pid} has stopped answering.")
            return False
        return self._process.returncode is None

    def replacement(self, payload: bytes) -> "_Process":
        n_failed_starts = 0 if self._has_worked else self._n_failed_starts + 1
        if n_failed_starts >= _MAX_FAILED_STARTS:
            raise SearchError(
                f"Workers on {self._slot.device} die as they start, with exit code {self.exit_code}."
            )
        log.warning(
            f"A worker on {self._slot.device} ended with exit code {self.exit_code}; starting another."
        )
        return _Process(self._slot, payload, n_failed_starts)

    def stop(self) -> None:
        """Killing is safe: files are replaced atomically, and the supervisor gives the trial back."""
        self._process.kill()
        self._process.wait()
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        with suppress(OSError):  # on Windows the process was only a launcher, and this ends the worker itself
            self._process.stdin.close()
        self._channel.join()
        self._process.stdout.close()

    def _communicate(self, payload: bytes) -> None:
        """Send the job, then pass on the worker's log records and keep its error."""
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            pickle.dump(payload, self._process.stdin)
            self._process.stdin.flush()
            while True:
                message = pickle.load(self._process.stdout)
                if isinstance(message, logging.LogRecord):
                    logging.getLogger(message.name).handle(message)
                elif isinstance(message, BaseException):
                    self.error = message
                else:
                    self._has_worked = True
