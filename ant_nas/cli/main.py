"""The `ant-nas` command."""

import atexit
import gc
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from ant_nas.cli.parser import build_parser
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError, SearchError, hide_passwords
from ant_nas.common.plugins import import_plugins


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a command just as Ctrl-C does."""


def program(*command: str) -> NoReturn:
    """`main` as a whole process. Sweeping torch's objects for garbage would slow its start and its end."""
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    sys.exit(main([*command, *sys.argv[1:]]))


def main(argv: Sequence[str]) -> int:
    """Exit with 0, 1 if the work failed, 2 for bad input, and 130 or 143 if stopped by a signal."""
    budget = Budget.begin()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    arguments = build_parser().parse_args(argv)
    arguments.budget = budget
    arguments.argv = argv
    try:
        with _handling_signals(), _logging_to_stderr():
            import_plugins(getattr(arguments, "plugin", ()))
            command = arguments.command.replace("-", "_")
            importlib.import_module(f"ant_nas.cli.commands.{command}").run(arguments)
            sys.stdout.flush()
    except InputError as error:
        return _fail(str(error), 2)
    except SearchError as error:
        return _fail(str(error), 1)
    except (MemoryError, RuntimeError) as error:
        from ant_nas.model.modules.part import is_out_of_memory  # here, because --help loads no torch

        if not is_out_of_memory(error):
            raise
        detail = f" ({str(error).splitlines()[0]})" if str(error) else ""
        return _fail(f"The memory ran out{detail}. Give less data, or use fewer workers.", 1)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        notes = getattr(error, "__notes__", [])
        return _fail(
            " ".join([f"{error.filename}: {error.strerror}." if error.filename else str(error), *notes]), 1
        )
    except KeyboardInterrupt as interrupt:
        print("\n".join(["Stopped.", *getattr(interrupt, "__notes__", [])]), file=sys.stderr)
        if arguments.command == "nni-trial":  # NNI takes a trial with any exit code but 0 for failed
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        return 128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT)
    return 0


def _fail(message: str, exit_code: int) -> int:
    print(f"ant-nas: error: {hide_passwords(message)}", file=sys.stderr)
    return exit_code


@contextmanager
def _handling_signals() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        raise _Terminated if number == signal.SIGTERM else KeyboardInterrupt

    usual = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


class _Notices(logging.Handler):
    """Looks up `sys.stderr` for each record, because the live display replaces it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Each piece of a long file may give the same warning about its data, and once is enough."""
        message = record.getMessage()
        if record.name.startswith("ant_nas.data"):
            if message in self._said:
                return
            self._said.add(message)
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + message, file=sys.stderr, flush=True)


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    logger = logging.getLogger("ant_nas")
    handler = _Notices()
    usual_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # SQLAlchemy logs a traceback if Ctrl-C happens to arrive while it handles a connection.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(usual_level)
