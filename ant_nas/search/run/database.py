"""The database, made safe against the races and outages that plain Optuna leaves to its users."""

import errno
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import optuna
import sqlalchemy
from filelock import FileLock, Timeout
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, RDBStorage
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from ant_nas.common.errors import InputError, SearchError, hide_passwords
from ant_nas.common.lazy import require
from ant_nas.search.run.retrying_storage import with_retries

log = logging.getLogger(__name__)
T = TypeVar("T")

_LONG_LOCK_SECONDS = 15
_LOCK_POLL_SECONDS = 0.005
"""The lock is held for about as long as filelock would by default sleep between two tries."""
_AFTER_DAMAGE = (
    "Nothing was changed, and the models in best/ and models/ still load. Restore a copy of the database, "
    "or start another run from the best model with a new --name and --set grow_from=RUN/best."
)
_ADVISORY_LOCK = int.from_bytes(b"ant-nas")


class DatabaseError(SearchError):
    """The database stayed unusable. That is no fault of the trial under way."""


class Database:
    """One for each process. Every call waits out an outage of up to `patience` seconds."""

    storage: BaseStorage
    backend: RDBStorage
    """The same storage, without the waiting."""

    def __init__(self, url: URL, lock_file: Path, *, patience: float = 600, grace: float = 60) -> None:
        """`lock_file` serves databases that have no lock of their own to offer."""
        self.url = url
        self.patience = patience
        self._grace = grace
        self._is_open = False
        self._dialect = url.get_backend_name()
        options: dict[str, Any] = {"pool_pre_ping": self._dialect != "sqlite"}
        if self._dialect == "sqlite":
            _refuse_other_journals(str(url.database))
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
            if self._dialect == "sqlite":
                self._refuse_damage(Path(str(url.database)))
            self.backend = self.retrying(lambda: RDBStorage(template, options))
        self.storage = with_retries(self.backend, self.retrying)
        self._is_open = True

    def __str__(self) -> str:
        return hide_passwords(self.url.render_as_string()).replace("+psycopg", "")

    def close(self) -> None:
        self.backend.engine.dispose()
        self._engine.dispose()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep out all other processes. Optuna's schema creation and its queue both race without this."""
        if self._dialect != "postgresql":
            with self._take_file_lock():
                yield
            return
        connection = self.retrying(self._take_advisory_lock)
        try:
            yield
        finally:
            with suppress(DBAPIError):  # a server that went down has released the lock already
                connection.close()

    def _refuse_damage(self, file: Path) -> None:
        """SQLite reads a page that was cut short as if it ended in zeros, and would write to the file."""
        if not file.is_file():
            return

        def ask(pragma: str) -> Any:
            with self._engine.connect() as connection:
                return connection.exec_driver_sql(f"PRAGMA {pragma}").scalar()

        verdict = self.retrying(lambda: ask("quick_check(1)"))
        if verdict != "ok" or file.stat().st_size % self.retrying(lambda: ask("page_size")):
            self._engine.dispose()
            raise InputError(f"The database {file} is damaged or cut short. {_AFTER_DAMAGE}")

    def _take_file_lock(self) -> AbstractContextManager[Any]:
        """Nobody can take this lock away from a process that is paused."""
        with suppress(Timeout):
            return self._file_lock.acquire(timeout=_LONG_LOCK_SECONDS, poll_interval=_LOCK_POLL_SECONDS)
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

    def has_study(self, name: str) -> bool:
        return has_study(self.storage, name)

    def retrying(self, call: Callable[[], T]) -> T:
        started = time.monotonic()
        warned = False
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
                if not self._is_transient(cause, reason) or waited >= self.patience:
                    kind = DatabaseError if self._is_open else InputError
                    remedy = (
                        f". {_AFTER_DAMAGE}" if "malformed" in reason or "not a database" in reason else ""
                    )
                    raise kind(f"The database {self} cannot be used: {reason}{remedy}") from None
                if waited > 2 and not warned:
                    log.warning(f"Waiting for the database: {reason}")
                    warned = True
                time.sleep(0.25)

    def _is_transient(self, cause: BaseException | None, reason: str) -> bool:
        if self._dialect == "sqlite":
            return "locked" in reason
        is_outage = isinstance(cause, OperationalError | InterfaceError) or getattr(
            cause, "connection_invalidated", False
        )
        # A server that was never reached is more likely a wrong URL than an outage.
        return is_outage and (self._is_open or "starting up" in reason or "shutting down" in reason)


def _refuse_other_journals(database: str) -> None:
    """SQLite deletes whatever has a journal's name. Its own journals begin with a mark, or with zeros."""
    for suffix, mark in [("-journal", b"\xd9\xd5\x05\xf9"), ("-wal", b"\x37\x7f\x06")]:
        path = Path(database + suffix)
        with suppress(FileNotFoundError), path.open("rb") as file:
            if (start := file.read(len(mark))) != mark and any(start):
                raise InputError(
                    f"{path} exists already, and SQLite would delete it. Move it, or give another --out."
                )


def has_study(storage: BaseStorage, name: str) -> bool:
    try:
        storage.get_study_id_from_name(name)
    except KeyError:
        return False
    return True


@contextmanager
def quiet_optuna() -> Iterator[None]:
    usual = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(usual, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(usual)
