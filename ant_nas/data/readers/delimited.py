"""Text files of separated values, in whatever encoding and with whatever separator."""

import bz2
import codecs
import csv
import gzip
import io
import logging
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import charset_normalizer

from ant_nas.common.errors import InputError

log = logging.getLogger(__name__)

Line = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

_SEPARATORS = "\t;|,"
"""In order of preference: in a file where another splits as evenly as the comma, commas are decimal marks."""
_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}


def read_lines(path: Path) -> list[Line]:
    text = _decode(path).lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text or text.startswith("PK\x03\x04"):
        raise InputError(
            f"{path} is not a kind of file that ant-nas reads: CSV, TSV, Excel, Parquet, .npz, .mat or "
            "an image. If it is an archive, unpack it."
        )
    if declared := re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE):
        separator = declared[1]
        text = text[declared.end() - 1 :]
    else:
        separator = _separator(text[:1_000_000])
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t"
    )
    lines = []
    start = 1
    try:
        for cells in reader:
            if reader.line_num > start and any(
                _swallowed_rows(cell, separator, len(cells)) for cell in cells
            ):
                raise csv.Error("a quotation mark is not closed")
            lines.append((start, cells))
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, row {start}: {error}. Check the quotation marks there.") from None
    return lines


def _swallowed_rows(cell: str, separator: str, n_cells: int) -> bool:
    """Whether the lines inside a quoted cell look like rows of the table."""
    inner = cell.splitlines()[1:]
    return bool(inner) and all(line.count(separator) >= max(2, n_cells - 1) for line in inner[:-1] or inner)


def _decode(path: Path) -> str:
    try:
        content = _DECOMPRESSORS.get(path.suffix.lower(), bytes)(path.read_bytes())
    except (gzip.BadGzipFile, EOFError, ValueError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return content.decode(encoding, errors="replace")
    for encoding, high_bytes in [("utf-16-le", content[1:200:2]), ("utf-16-be", content[:200:2])]:
        if high_bytes.count(0) > 0.8 * len(high_bytes) > 0:
            return content.decode(encoding, errors="replace")
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        if b"\0" in content:
            return "\0."
    # Western text has its accented letters one at a time, which is too little for a detector to go by.
    guess = charset_normalizer.from_bytes(content).best() if re.search(rb"[\x80-\xff]{4}", content) else None
    encoding = guess.encoding if guess else "cp1252"
    log.warning(f"{path} is not UTF-8, so it is read as {encoding}. If names look wrong, save it as UTF-8.")
    return content.decode(encoding, errors="replace")


def _separator(sample: str) -> str:
    """The separator that gives the most rows of one width, above 1. Spaces are the last resort."""

    def evenness(separator: str) -> float:
        reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            widths = Counter(len(cells) for cells in islice(filter(any, reader), 200))
        except csv.Error:
            return 0
        return max((n for width, n in widths.items() if width > 1), default=0) / max(1, widths.total())

    best = max(_SEPARATORS, key=evenness)
    return " " if evenness(best) < 0.5 and evenness(" ") > 0.9 else best
