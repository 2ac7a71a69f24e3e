"""The checks that refuse a file for its size before the work of reading it is done."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ant_nas.common.errors import InputError
from ant_nas.data.tables.table import MAX_COLUMNS

MAX_CELLS_A_ROW = 2**14
"""Empty columns do not count against the limit, and Excel may pad each row to this many."""
BYTES_A_CELL = 8
"""A frame holds a float or a pointer for each cell, so no table that is parsed takes less."""
BYTES_A_PIECE = 2**28
"""This bounds a piece of very long rows. Smaller pieces would slow tables of thousands of columns down."""

_BYTES_THAT_ALWAYS_FIT = 2**20
"""Asking the system takes longer than predicting a few rows, so small inputs skip it."""
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_REMEDY = "Give fewer rows or columns, or use a machine with more memory."


def memory_left() -> int:
    """Return the bytes that this process could still take, under the lowest of the limits on it.

    What other programs use is not subtracted, so that a refusal does not depend on the moment.
    """
    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().total + psutil.swap_memory().total - used.rss]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # the file is missing, or says "max"
            rooms.append(int(path.read_text()) - used.rss)
    if sys.platform == "linux":
        for kind, taken in [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]:
            limit, _ = process.rlimit(kind)
            if limit != psutil.RLIM_INFINITY:
                rooms.append(limit - taken)
    return max(0, min(rooms))


def check_memory(origin: object, contents: str, n_bytes: float) -> None:
    """Refuse `contents`, such as "9 rows of 3 columns", if their bytes cannot fit."""
    if n_bytes > _BYTES_THAT_ALWAYS_FIT and n_bytes > (left := memory_left()):
        raise InputError(
            f"{origin} is too large for the memory: {contents} would take {n_bytes / 1e6:,.0f} MB or more, "
            f"and {left / 1e6:,.0f} MB are left. {_REMEDY}"
        )


def check_columns(origin: object, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{origin} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def check_cells(origin: object, n_rows: int, n_columns: int, bytes_a_cell: float = BYTES_A_CELL) -> None:
    check_memory(origin, f"{n_rows:,} rows of {n_columns:,} columns", n_rows * n_columns * bytes_a_cell)


@contextmanager
def within_memory(origin: object) -> Iterator[None]:
    """Name the file if the memory runs out all the same, since the checks know only its least need."""
    try:
        yield
    except (MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            raise
        raise InputError(f"{origin} is too large for the memory, which ran out. {_REMEDY}") from None
