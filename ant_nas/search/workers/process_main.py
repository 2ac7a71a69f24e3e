"""The program that each local worker runs. `processes.py` is the other end of its pipes."""

import gc
import logging
import logging.handlers
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ant_nas.common.errors import SearchError


class _Channel:
    """Takes the place of a queue for log records, and carries the other messages too."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def put_nowait(self, message: object) -> None:
        with self._lock:
            pickle.dump(message, self._pipe)
            self._pipe.flush()


def _end_with_the_parent() -> None:
    """Watch the pipe under another number.

    On Windows, loading NumPy or SciPy hangs while a thread is blocked in reading standard input.
    """
    pipe = os.dup(sys.stdin.fileno())
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())

    def watch() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def main(device: str, token: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the supervisor to handle
    channel = _Channel(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # users' modules may print
    payload = pickle.load(sys.stdin.buffer)
    _end_with_the_parent()
    logging.getLogger("ant_nas").addHandler(logging.handlers.QueueHandler(channel))  # type: ignore[arg-type]

    # Importing torch takes seconds, during which the parent may die.
    from ant_nas.search.workers.payload import unpack
    from ant_nas.search.workers.worker import work
    from ant_nas.training.failures import DeviceLost

    try:
        job, data = unpack(payload)
        work(job, data, device, token, on_ready=lambda: channel.put_nowait("ready"))
    except DeviceLost:
        return 1  # the supervisor starts another
    except (SearchError, ValueError, OSError) as error:
        channel.put_nowait(error)
        return 1
    return 0


if __name__ == "__main__":
    gc.set_threshold(20_000)  # sweeping for garbage would slow the import of torch
    exit_code = 1
    try:
        exit_code = main(*sys.argv[1:])
    except BaseException:
        traceback.print_exc()
    finally:
        # All is written and closed, and unloading torch would take a second. On Windows, an orderly exit
        # would also wait for ever for the thread that watches the pipe.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(exit_code)
