"""Running a Python module as a process of its own, without waiting for its libraries to be imported."""

import multiprocessing
import os
import runpy
import sys

from tests.support.services import skip_sqlite_syncs

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("alembic.command", "matplotlib.figure", "optuna", "pandas", "pytest", "rich.live"),
        *("sklearn.linear_model", "sklearn.tree", "sqlalchemy.orm", "torch"),
    ]
)


def start(arguments, folder, environment, log):
    """Like `python -m`, with both outputs appended to `log`. ant-nas itself is imported afresh."""
    process = _FORKS.Process(target=_run, args=(arguments, folder, environment, log))
    process.start()
    return process


def _run(arguments, folder, environment, log):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv = arguments
    skip_sqlite_syncs()
    if "/" in arguments[0]:
        runpy.run_path(arguments[0], run_name="__main__")
    else:
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
