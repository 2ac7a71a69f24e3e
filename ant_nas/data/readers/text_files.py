"""A file as text, whatever its compression and encoding."""

import io
import logging
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO

import chardet
from xopen import xopen

from ant_nas.common.errors import InputError

log = logging.getLogger(__name__)

PADDING = "\x1a\0"
"""What old programs write at the end of a file."""
_N_FIRST_BYTES = 64
_N_TELLING_LINES = 200


@dataclass(frozen=True)
class TextFile:
    path: Path
    lines: IO[str]
    _stored: IO[bytes]
    _size: int

    @property
    def share_read(self) -> float:
        return self._stored.tell() / max(1, self._size)


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextFile]:
    """A pipe is held in memory, because the encoding is guessed in a pass of its own."""
    with path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes()) as stored:
        size = stored.seek(0, io.SEEK_END)
        try:
            encoding = encoding or _guess_encoding(path, _decompressed(stored))
            yield TextFile(path, io.TextIOWrapper(_decompressed(stored), encoding), stored, size)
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


def _guess_encoding(path: Path, content: IO[bytes]) -> str:
    """From the start of the file, and from those later lines that are not plain ASCII."""
    sample = b"".join(
        [*content.readlines(_N_FIRST_BYTES), *islice(filterfalse(bytes.isascii, content), _N_TELLING_LINES)]
    )
    encoding = chardet.detect(sample.rstrip(PADDING.encode()))["encoding"]
    if encoding is None:
        raise not_a_table(path)
    if not encoding.lower().startswith(("ascii", "utf")):
        log.warning(
            f"{path} is not UTF-8, so it is read as {encoding}. "
            "If names look wrong, give another with --set data.encoding=NAME."
        )
    return encoding
