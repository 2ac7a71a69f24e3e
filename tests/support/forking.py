"""Running a Python module as a process of its own, without waiting for its libraries to be imported."""

import gc
import multiprocessing
import os
import runpy
import sys

from tests.support.shortcuts import take_shortcuts

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["alembic.command", "ant_nas.cli.commands.search", "psycopg", "pytest"])


def start(arguments, folder, environment, log, prepare=None):
    """Like `python -m`, with both outputs appended to `log`. The process calls `prepare` first."""
    process = _FORKS.Process(target=_run, args=(arguments, folder, environment, log, prepare))
    process.start()
    return process


def _run(arguments, folder, environment, log, prepare):
    gc.freeze()  # Sweeping what was inherited would copy its pages.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv = arguments
    take_shortcuts()
    if prepare:
        prepare()
    if "/" in arguments[0]:
        runpy.run_path(arguments[0], run_name="__main__")
    else:
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
