"""Running a search's workers on a Dask cluster that exists already."""

import importlib
import logging
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ant_nas
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError, SearchError
from ant_nas.common.lazy import require
from ant_nas.data.dataset import Dataset
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.workers.devices import first_device
from ant_nas.search.workers.heartbeat import Heartbeat, new_token
from ant_nas.search.workers.job import Job, Poll
from ant_nas.search.workers.payload import pack, unpack
from ant_nas.search.workers.worker import work

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_STOP_SECONDS = 10
_MAX_LOSSES = 20
_WAITING = "Waiting for workers to join the Dask cluster."
_NO_WORKERS = "The Dask cluster has no workers that stay. See its logs."


@dataclass(frozen=True)
class Cluster:
    """One worker runs on each of the cluster's, up to `limit`."""

    client: Any
    asked_device: str
    limit: int | None

    @property
    def n_workers(self) -> int:
        """At present."""
        n_joined = len(self.client.nthreads())
        return max(1, min(n_joined, self.limit or n_joined))

    def device(self, budget: Budget) -> str:
        """What the workers train on. For "auto" they are asked, and it is "cuda" if all present say so."""
        if self.asked_device != "auto":
            return self.asked_device
        if not self.client.nthreads():
            log.info(_WAITING)
        while not (addresses := list(self.client.nthreads())):
            if budget.left < 0:
                raise SearchError(_NO_WORKERS)
            time.sleep(0.25)
        for address in addresses:
            _check_versions(self.client, address)
        devices = self.client.run(_own_device, workers=addresses)
        return "cuda" if set(devices.values()) == {"cuda"} else "cpu"

    def run(self, poll: Poll, job: Job, data: Dataset, supervisor: Heartbeat) -> None:
        _run(self.client, self.asked_device, self.limit, poll, job, data, supervisor)


@contextmanager
def connect(address: str, device: str, limit: int | None) -> Iterator[Cluster]:
    distributed = require("distributed", extra="dask", purpose="--cluster")
    if limit is not None and limit < 1:
        raise InputError(f"--workers must be at least 1, got {limit}.")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster {address}: no Dask scheduler answers there ({error}).") from None
    with client:
        yield Cluster(client, device, limit)


def _run(
    client: Any, device: str, limit: int | None, poll: Poll, job: Job, data: Dataset, supervisor: Heartbeat
) -> None:
    """Workers that join later, as Slurm's do, are put to work too. One that returns has seen the end."""
    payload = pack(job, data)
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
            if n_losses > _MAX_LOSSES or (not tasks and not is_over and job.budget.left < 0):
                raise SearchError(_NO_WORKERS)
            idle = [] if is_over else [address for address in addresses if address not in tasks]
            for address in idle[: limit - len(tasks) if limit else None]:
                _check_versions(client, address)
                _check_host(client, address, job, supervisor)
                token = f"dask-{new_token()}"
                future = client.submit(_work, payload, device, token, workers=[address], pure=False)
                tasks[address] = future, token
            if not tasks and not is_over and not has_waited:
                log.info(_WAITING)
                has_waited = True
            time.sleep(0.25)
            poll()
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


def _check_versions(client: Any, address: str) -> None:
    def look() -> tuple[str | None, tuple[int, ...]]:
        """Nested, so that it is sent as code and runs where ant-nas is missing."""
        version = importlib.import_module("ant_nas").__version__ if find_spec("ant_nas") else None
        return version, tuple(sys.version_info[:2])

    version, python = client.run(look, workers=[address])[address]
    if (version, python) != (ant_nas.__version__, sys.version_info[:2]):
        raise InputError(
            f"The Dask worker {address} has ant-nas {version} on Python {python}, and this host has "
            f"{ant_nas.__version__} on {sys.version_info[:2]}. Install the same on all hosts."
        )


def _check_host(client: Any, address: str, job: Job, supervisor: Heartbeat) -> None:
    def look(path: str) -> tuple[bool, str]:
        return Path(path).exists(), socket.gethostname()

    mark = RunFolder(job.out).live / f"{supervisor.token}.beat"
    sees_folder, host = client.run(look, str(mark), workers=[address])[address]
    if not sees_folder:
        raise InputError(
            f"The Dask worker {address} cannot see {job.out}. Give an --out that all hosts share at one path."
        )
    if job.storage.get_backend_name() == "sqlite" and host != socket.gethostname():
        raise InputError(
            f"The Dask worker {address} is on another host, where SQLite is not safe. Give --storage postgresql://..."
        )


def _own_device() -> str:
    return first_device("auto").type


def _work(payload: bytes, device: str, token: str) -> None:
    try:
        job, data = unpack(payload)
    except ImportError as error:
        raise InputError(
            f"A Dask worker cannot import your modules ({error}). Put them on its path."
        ) from None
    work(job, data, str(first_device(device)), token)
