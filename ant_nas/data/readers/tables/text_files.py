"""A file as text, whatever its compression and encoding."""

import io
import logging
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO

import chardet
import numpy as np
from xopen import xopen

from ant_nas.common.errors import InputError
from ant_nas.data.readers.limits import BYTES_A_CELL, check_memory, memory_left
from ant_nas.data.tables.table import MAX_COLUMNS

log = logging.getLogger(__name__)

PADDING = "\x1a\0"
"""What old programs write at the end of a file."""
MAX_LINE_BYTES = 2**26
"""This leaves 6 KB for each of the most columns allowed. Splitting a line takes up to 8 times its size."""
_BLOCK_BYTES = 2**20
"""Blocks of this size make Python's own loop cheap, and fit in the processor's cache."""
_N_FIRST_BYTES = 1_024
"""These show whether the file is UTF-16, or no text at all."""
_N_TELLING_LINES = 200
"""chardet's time grows with its sample, and its answer seldom changes after this many lines."""
_CP1252_HEAD_START = 0.015
"""A few symbols fit most encodings about equally, and cp1252 is by far the commonest. On two or three names,
a wrong encoding led cp1252 by less than 0.01, and a right one by 0.02 or more."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    lines: IO[str]
    n_lines_held: int
    """How many lines must fit in memory together: all of them, or 0 if the file is read in pieces."""
    _stored: IO[bytes]
    _size: int

    @property
    def share_read(self) -> float:
        return self._stored.tell() / max(1, self._size)


@dataclass
class _Survey:
    """What one pass over a file's bytes shows."""

    n_lines: int = 0
    start: bytes = b""
    telling_lines: list[bytes] = field(default_factory=list)
    """The first lines that are not plain ASCII."""


@contextmanager
def open_text(path: Path, encoding: str | None, *, whole: bool) -> Iterator[TextFile]:
    """Open a file, after a quick pass that checks its size and samples its encoding."""
    with path.open("rb") if path.is_file() else _read_pipe(path) as stored:
        size = stored.seek(0, io.SEEK_END)
        if whole:
            check_memory(path, "its text", size)
        try:
            survey = _survey(path, _decompressed(stored), whole)
            encoding = encoding or _guess_encoding(path, survey.start, survey.telling_lines)
            lines = io.TextIOWrapper(_decompressed(stored), encoding)
            yield TextFile(path, lines, survey.n_lines if whole else 0, stored, size)
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding} text ({error}). Name its encoding with --set data.encoding=NAME."
            ) from None
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise InputError(f"{path} is damaged or cut short: {error}") from None


def not_a_table(path: Path) -> InputError:
    return InputError(
        f"{path} is not a kind of file that ant-nas reads: CSV, TSV, ARFF, Excel, Parquet, .npz, .mat or "
        "an image. If it is an archive, unpack it."
    )


def _decompressed(stored: IO[bytes]) -> IO[bytes]:
    stored.seek(0)
    return xopen(stored, "rb", threads=0)


def _read_pipe(path: Path) -> IO[bytes]:
    """Hold a pipe in memory, because a file is read twice."""
    held = io.BytesIO()
    with path.open("rb") as pipe:
        while block := pipe.read(_BLOCK_BYTES):
            held.write(block)
            check_memory(path, "the table in what it has sent so far", held.tell())
    return held


def _survey(path: Path, content: IO[bytes], whole: bool) -> _Survey:
    """Stop as soon as the file is past a limit, however much more it would unpack to."""
    survey = _Survey()
    room = memory_left()
    n_bytes = 0
    for block in _blocks(path, content):
        ending = ord("\n" if b"\n" in block else "\r")
        survey.n_lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ending))
        n_bytes += len(block)
        # However short a row is, it has a number and a cell.
        if whole and (needed := max(n_bytes, 2 * BYTES_A_CELL * survey.n_lines)) > room:
            check_memory(path, f"its first {survey.n_lines:,} lines", needed)
        survey.start = survey.start or block[:_N_FIRST_BYTES]
        if len(survey.telling_lines) < _N_TELLING_LINES and not block.isascii():
            survey.telling_lines += islice(filterfalse(bytes.isascii, block.splitlines()), _N_TELLING_LINES)
    return survey


def _blocks(path: Path, content: IO[bytes]) -> Iterator[bytes]:
    """Yield blocks of whole lines. `readline` would not do, since it knows only one kind of line ending."""
    unfinished: list[bytes] = []
    while block := content.read(_BLOCK_BYTES):
        if end := (block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1):
            yield b"".join([*unfinished, block[:end]])
            unfinished.clear()
        unfinished.append(block[end:])
        if sum(map(len, unfinished)) > MAX_LINE_BYTES:
            raise InputError(
                f"{path} has a line of over {MAX_LINE_BYTES >> 20} MiB, which is the limit. "
                f"A table has a line for each row, and at most {MAX_COLUMNS:,} columns."
            )
    yield b"".join(unfinished)


def _guess_encoding(path: Path, start: bytes, lines: list[bytes]) -> str:
    """Ask chardet about the file's `start`, or about its `lines` that are not plain ASCII."""
    sample = start
    if lines and b"\0" not in start.rstrip(PADDING.encode()):  # UTF-16 cannot be cut at single bytes
        # The other cells would drown the few that tell encodings apart.
        cells = filterfalse(bytes.isascii, re.split(rb"[,;\t]", b",".join(lines)))
        sample = b" ".join(dict.fromkeys(cells))
    guesses = chardet.detect_all(
        sample.rstrip(PADDING.encode()), ignore_threshold=True, encoding_era=chardet.EncodingEra.MODERN_WEB
    )
    encoding = max(
        guesses,
        key=lambda guess: guess["confidence"] + _CP1252_HEAD_START * (guess["encoding"] == "Windows-1252"),
    )["encoding"]
    if encoding is None:
        raise not_a_table(path)
    if not encoding.lower().startswith(("ascii", "utf")):
        log.warning(
            f"{path} is not UTF-8, so it is read as {encoding}. "
            "If names look wrong, give another with --set data.encoding=NAME."
        )
    return encoding
