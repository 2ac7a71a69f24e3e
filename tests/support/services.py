"""Real programs on 127.0.0.1. Where one is missing a test skips, except in CI."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def need(path, name):
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        started = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1 + 10 * (time.thread_time() - started))  # a costly check would starve what it waits for


class PostgreSQL:
    PASSWORD = "s3cret-hunter2"

    def __enter__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = Path(need(debian[-1] if debian else shutil.which("initdb"), "PostgreSQL")).parent
        self._folder, self._port = Path(tempfile.mkdtemp()), free_port()
        (self._folder / "password").write_text(self.PASSWORD)
        if IS_ROOT:  # the server refuses to run as root
            shutil.chown(self._folder, "nobody")
        self._run(
            "initdb", "-D", "data", "-U", "ant", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "fast")

    def new_database(self):
        name = f"db{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "ant", name)
        return f"postgresql://ant:{self.PASSWORD}@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [self._programs / program, *arguments],
            cwd=self._folder,
            env=os.environ | {"PGPASSWORD": self.PASSWORD},
            user="nobody" if IS_ROOT else None,
            stdout=subprocess.DEVNULL,
            check=True,
        )
