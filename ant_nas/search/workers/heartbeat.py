"""Which processes of a run are alive, and what they are doing.

Each process holds a lock on a file in the run's folder, and keeps rewriting another. A free lock shows
at once that a process on this host is dead; silence shows it for other hosts, and for paused processes.
None of this needs the database, so its outages make nobody look dead.
"""

import socket
import threading
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

_BEAT_SECONDS = 0.5


def new_token() -> str:
    return f"{_host()}-{uuid.uuid4().hex[:8]}"


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def is_another_host_at_work(folder: Path) -> bool:
    """Hosts' clocks may differ, so this waits for a beat. A Dask worker's host is checked as it joins."""

    def beats() -> set[tuple[str, int]]:
        found = set()
        for path in folder.glob("*.beat"):
            with suppress(FileNotFoundError):
                found.add((path.name, path.stat().st_mtime_ns))
        return {beat for beat in found if not beat[0].startswith((_host(), "dask-"))}

    if before := beats():
        time.sleep(4 * _BEAT_SECONDS)
    return bool(before and beats() - before)


class Heartbeat:
    activity: str
    """What this process is doing; empty for one that only supervises."""

    def __init__(self, folder: Path, grace: float, token: str | None = None) -> None:
        self.token = token or new_token()
        self.activity = ""
        self._folder = folder
        self._grace = grace
        self._lock = FileLock(self._file(self.token, "lock"))
        self._leaving = threading.Event()
        self._awake_since = 0.0
        self._last_beat = time.time()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        self._file(self.token, "beat").touch()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        self._thread.join()
        self._lock.release()
        self.forget(self.token)

    def stop_workers(self) -> None:
        """Tell the workers that this process supervises to release their trials and stop."""
        self._file(self.token, "stop").touch()

    def is_stopped_by(self, supervisor: str) -> bool:
        """Workers go on while their supervisor is only paused."""
        return self._file(supervisor, "stop").exists() or self.is_gone(supervisor)

    def is_alive(self, token: str) -> bool:
        return token == self.token or not (self.is_gone(token) or self.is_silent(token))

    def is_gone(self, token: str) -> bool:
        if not self._file(token, "beat").exists():
            return True
        if not token.startswith(_host()) or token == self.token:
            return False
        with suppress(Timeout), FileLock(self._file(token, "lock"), timeout=0):
            return True
        return False

    def is_silent(self, token: str) -> bool:
        """Ages come from the file server's clock.

        After a long pause every heartbeat looks stale, so the check is skipped for one grace period.
        """
        if time.time() - self._last_beat > self._grace / 2 or time.time() - self._awake_since < self._grace:
            return False
        try:
            own, theirs = (self._file(t, "beat").stat().st_mtime for t in (self.token, token))
        except FileNotFoundError:
            return False
        return own - theirs > self._grace

    def activities(self) -> dict[str, str]:
        """What each living worker is doing."""
        found = {}
        for path in sorted(self._folder.glob("*.beat")):
            with suppress(OSError):
                if self.is_alive(path.stem) and (activity := path.read_text("utf-8", "replace").strip()):
                    found[path.stem] = activity
        return found

    def sweep(self) -> None:
        """Remove what dead processes have left."""
        for token in {path.name.partition(".")[0] for path in self._folder.glob("*.beat")}:
            if self.is_gone(token):
                self.forget(token)

    def forget(self, token: str) -> None:
        for path in self._folder.glob(f"{token}.*"):
            with suppress(PermissionError):  # Windows keeps a file that is open; a later sweep takes it
                path.unlink(missing_ok=True)

    def _keep_beating(self) -> None:
        while not self._leaving.wait(_BEAT_SECONDS):
            if time.time() - self._last_beat > self._grace / 2:
                self._awake_since = time.time()
            # Overwriting in place needs no free space, and readers never find the file empty.
            with suppress(OSError), self._file(self.token, "beat").open("r+b") as file:
                file.write(self.activity.encode().ljust(200))
            self._last_beat = time.time()

    def _file(self, token: str, kind: str) -> Path:
        return self._folder / f"{token}.{kind}"
