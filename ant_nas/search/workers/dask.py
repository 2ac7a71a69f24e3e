"""Running a search's workers on a Dask cluster that exists already."""

import importlib
import logging
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ant_nas
from ant_nas.common.errors import InputError, SearchError
from ant_nas.common.lazy import require
from ant_nas.data.dataset import Dataset
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.workers.devices import plan_slots
from ant_nas.search.workers.executor import Executor
from ant_nas.search.workers.heartbeat import Heartbeat, new_token
from ant_nas.search.workers.job import Job
from ant_nas.search.workers.payload import pack, unpack
from ant_nas.search.workers.worker import work

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_STOP_SECONDS = 10
_MAX_LOSSES = 20


@contextmanager
def connect(address: str, device: str, limit: int | None) -> Iterator[tuple[Executor, int]]:
    """Yield an executor with one worker on each of the cluster's, up to `limit`, and their present number."""
    distributed = require("distributed", extra="dask", purpose="--cluster")
    if limit is not None and limit < 1:
        raise InputError(f"--workers must be at least 1, got {limit}.")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster {address}: no Dask scheduler answers there ({error}).") from None
    with client:
        n_workers = len(client.nthreads())
        yield partial(_run, client, device, limit), max(1, min(n_workers, limit or n_workers))


def _run(client: Any, device: str, limit: int | None, job: Job, data: Dataset, supervisor: Heartbeat) -> None:
    """Workers that join later, as Slurm's do, are put to work too. One that returns has seen the end."""
    payload = pack(job, data)
    deadline = job.started + (job.study.settings.time or float("inf"))
    tasks: dict[str, tuple[Any, str]] = {}
    n_losses = 0
    is_over = False
    has_waited = False
    try:
        while not is_over or any(not supervisor.is_silent(token) for _, token in tasks.values()):
            addresses = list(client.nthreads())
            for address, (future, token) in list(tasks.items()):
                if future.done() or address not in addresses:
                    del tasks[address]
                    supervisor.forget(token)  # so that others take over its tree at once
                    is_lost = _is_lost(future)
                    is_over = is_over or not is_lost
                    n_losses = n_losses + is_lost
            if n_losses > _MAX_LOSSES or (not tasks and not is_over and time.time() > deadline):
                raise SearchError("The Dask cluster has no workers that stay. See its logs.")
            idle = [] if is_over else [address for address in addresses if address not in tasks]
            for address in idle[: limit - len(tasks) if limit else None]:
                _check_host(client, address, job, supervisor)
                token = f"dask-{new_token()}"
                future = client.submit(_work, payload, device, token, workers=[address], pure=False)
                tasks[address] = future, token
            if not tasks and not is_over and not has_waited:
                log.info("Waiting for workers to join the Dask cluster.")
                has_waited = True
            time.sleep(0.25)
    finally:
        supervisor.stop_workers()
        patience = time.time() + _STOP_SECONDS
        for future, token in tasks.values():
            if not supervisor.is_silent(token):
                with suppress(Exception):
                    future.result(timeout=max(0.1, patience - time.time()))
            supervisor.forget(token)


def _is_lost(future: Any) -> bool:
    """Whether a task ended with its Dask worker. An error of its own is raised."""
    if future.status == "error" and type(error := future.exception()).__name__ != "KilledWorker":
        raise error
    if future.status != "finished":
        log.warning("A Dask worker has gone; another will take over its tree.")
        future.cancel()
    return future.status != "finished"


def _check_host(client: Any, address: str, job: Job, supervisor: Heartbeat) -> None:
    def look(path: str) -> tuple[str | None, tuple[int, ...], bool, str]:
        """Nested, so that it is sent as code and runs where ant-nas is missing."""
        version = importlib.import_module("ant_nas").__version__ if find_spec("ant_nas") else None
        return version, tuple(sys.version_info[:2]), Path(path).exists(), socket.gethostname()

    mark = RunFolder(job.out).live / f"{supervisor.token}.beat"
    version, python, sees_folder, host = client.run(look, str(mark), workers=[address])[address]
    if (version, python) != (ant_nas.__version__, sys.version_info[:2]):
        raise InputError(
            f"The Dask worker {address} has ant-nas {version} on Python {python}, and this host has "
            f"{ant_nas.__version__} on {sys.version_info[:2]}. Install the same on all hosts."
        )
    if not sees_folder:
        raise InputError(
            f"The Dask worker {address} cannot see {job.out}. Give an --out that all hosts share at one path."
        )
    if job.storage.get_backend_name() == "sqlite" and host != socket.gethostname():
        raise InputError(
            f"The Dask worker {address} is on another host, where SQLite is not safe. Give --storage postgresql://..."
        )


def _work(payload: bytes, device: str, token: str) -> None:
    try:
        job, data = unpack(payload)
    except ImportError as error:
        raise InputError(
            f"A Dask worker cannot import your modules ({error}). Put them on its path."
        ) from None
    work(job, data, plan_slots(device, 1)[0].device, token)
