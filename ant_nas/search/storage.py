"""The database, made safe against the races and outages that plain Optuna leaves to its users."""

import errno
import functools
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import optuna
import sqlalchemy
from filelock import FileLock, Timeout
from optuna.exceptions import ExperimentalWarning, StorageInternalError
from optuna.storages import BaseStorage, RDBStorage
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from ant_nas.common.errors import InputError, SearchError
from ant_nas.common.lazy import require
from ant_nas.common.secrets import hide_passwords

log = logging.getLogger(__name__)
T = TypeVar("T")

_LONG_LOCK_SECONDS = 15
_ADVISORY_LOCK = int.from_bytes(b"ant-nas")


class DatabaseError(SearchError):
    """The database stayed unusable. That is no fault of the trial under way."""


class Database:
    """One for each process. Every call waits out an outage of up to `patience` seconds."""

    storage: BaseStorage

    def __init__(self, url: URL, lock_file: Path, *, patience: float = 600, grace: float = 60) -> None:
        """`lock_file` serves databases that have no lock of their own to offer."""
        self.url, self.patience, self._grace = url, patience, grace
        self._is_open, self._backend = False, url.get_backend_name()
        options: dict[str, Any] = {"pool_pre_ping": self._backend != "sqlite"}
        if self._backend == "sqlite":
            lock_file = Path(f"{url.database}.lock")
            options["connect_args"] = {"timeout": 1}  # short, as signals wait for it; `retrying` goes on
        elif url.drivername == "postgresql+psycopg":
            require("psycopg", extra="postgresql", purpose="A PostgreSQL storage")
            options["connect_args"] = {"connect_timeout": 10}
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        self._file_lock = FileLock(lock_file)
        try:
            self._engine = sqlalchemy.create_engine(url, **options)
        except ImportError as error:
            raise InputError(f"--storage needs a driver that is not installed: {error}") from None
        # Optuna passes the URL through str.format.
        template = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
        with self.lock():
            self._rdb = self.storage = self.retrying(lambda: RDBStorage(template, options))
        for name in dir(self._rdb):
            if name.lstrip("_").startswith(("get_", "set_", "create_", "delete_")):
                setattr(self._rdb, name, self._patient(getattr(self._rdb, name)))
        self._is_open = True

    def __str__(self) -> str:
        return hide_passwords(self.url.render_as_string()).replace("+psycopg", "")

    def close(self) -> None:
        self._rdb.engine.dispose()
        self._engine.dispose()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep out all other processes. Optuna's schema creation and its queue both race without this."""
        if self._backend != "postgresql":
            with self._take_file_lock():
                yield
            return
        connection = self.retrying(self._take_advisory_lock)
        try:
            yield
        finally:
            with suppress(DBAPIError):  # a server that went down has released the lock already
                connection.close()

    def _take_file_lock(self) -> AbstractContextManager[Any]:
        """Nobody can take this lock away from a process that is paused."""
        with suppress(Timeout):
            return self._file_lock.acquire(timeout=_LONG_LOCK_SECONDS)
        holder = f"another process, perhaps a paused one, holds {self._file_lock.lock_file}"
        log.warning(f"Waiting for the database: {holder}.")
        try:
            return self._file_lock.acquire(timeout=self.patience)
        except Timeout:
            raise DatabaseError(f"The database {self} cannot be used: {holder}.") from None

    def _take_advisory_lock(self) -> sqlalchemy.Connection:
        connection = self._engine.connect()
        try:
            # The server takes the lock away from a holder that has been paused.
            connection.exec_driver_sql(
                f"SET LOCAL idle_in_transaction_session_timeout = {int(1000 * self._grace)}"
            )
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
        except BaseException:
            connection.close()
            raise
        return connection

    def study(self, name: str, objectives: Sequence[str]) -> optuna.Study:
        """Load or create a study that minimises. ant-nas proposes its trials, so its sampler is idle."""
        if self.has_study(name):
            return self.load_study(name)
        study = optuna.create_study(
            storage=self.storage,
            study_name=name,
            directions=["minimize"] * len(objectives),
            sampler=optuna.samplers.RandomSampler(),
            load_if_exists=True,
        )
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names(list(objectives))
        return study

    def load_study(self, name: str) -> optuna.Study:
        return optuna.load_study(
            study_name=name, storage=self.storage, sampler=optuna.samplers.RandomSampler()
        )

    def has_study(self, name: str) -> bool:
        try:
            self.storage.get_study_id_from_name(name)
        except KeyError:
            return False
        return True

    def retrying(self, call: Callable[[], T]) -> T:
        started, warned = time.monotonic(), False
        while True:
            try:
                return call()
            except (StorageInternalError, DBAPIError) as error:
                cause = error if isinstance(error, DBAPIError) else error.__cause__
                reason = hide_passwords(str(getattr(cause, "orig", cause)).strip().splitlines()[0])
                waited = time.monotonic() - started
                if "disk is full" in reason or "disk I/O error" in reason:
                    raise OSError(
                        errno.ENOSPC if "full" in reason else errno.EIO, reason, str(self)
                    ) from None
                if not self._may_pass(cause, reason) or waited >= self.patience:
                    kind = DatabaseError if self._is_open else InputError
                    raise kind(f"The database {self} cannot be used: {reason}") from None
                if waited > 2 and not warned:
                    log.warning(f"Waiting for the database: {reason}")
                    warned = True
                time.sleep(0.25)

    def _may_pass(self, cause: BaseException | None, reason: str) -> bool:
        if self._backend == "sqlite":
            return "locked" in reason
        is_outage = isinstance(cause, OperationalError | InterfaceError) or getattr(
            cause, "connection_invalidated", False
        )
        # A server that was never reached is more likely a wrong URL than an outage.
        return is_outage and (self._is_open or "starting up" in reason or "shutting down" in reason)

    def _patient(self, method: Callable[..., T]) -> Callable[..., T]:
        return lambda *args, **kwargs: self.retrying(functools.partial(method, *args, **kwargs))


@contextmanager
def quiet_optuna() -> Iterator[None]:
    usual = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(usual, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(usual)
