"""Text files of separated values, read in pieces of whole columns.

The `csv` module checks each row's width and gives it its number. pandas then parses the rows that passed.
"""

import csv
import io
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError
from ant_nas.data.readers.limits import (
    BYTES_A_CELL,
    BYTES_A_PIECE,
    MAX_CELLS_A_ROW,
    check_cells,
    check_columns,
)
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.tables.dialects import Dialect, guess_dialect, long_cells
from ant_nas.data.readers.tables.headers import Header, Row, find_header
from ant_nas.data.readers.tables.sheets import Sheet, check_widths
from ant_nas.data.readers.tables.text_files import PADDING, TextFile, not_a_table
from ant_nas.data.tables.inference import VERSION_NAME
from ant_nas.data.tables.table import fold, shown_marks

log = logging.getLogger(__name__)

_TOP_CHARACTERS = 2**18
_MAX_TOP_CHARACTERS = 2**24
"""This holds the fewest top lines at the most columns allowed, with 40 characters in each cell."""
_MIN_TOP_LINES = 40
_MAX_TOP_LINES = 1_000
_CELLS_A_PIECE = 2**19
_MIN_LINES_A_PIECE = 2_000
_MAX_LINES_A_PIECE = 100_000
_SECONDS_BETWEEN_NEWS = 5
_MARKS = {"point": ".", "comma": ","}
_NO_MARK = "\x01"
"""While a file has not shown its decimal mark, pandas takes whole numbers only."""
_GAPS = ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "?"]
"""The commonest missing cells. Any other makes a piece's column text, which is slower but means the same."""
_PLAIN = (
    r"\s*(?:[-+]?(?:0|[1-9]\d{0,14})(?:MARK\d+)?(?:[eE][-+]?\d+)?|"
    + "|".join(map(re.escape, _GAPS))
    + r")\s*"
)


def read_delimited(file: TextFile, options: ReadOptions) -> Sheet:
    origin = str(file.path)
    top = top_lines(file)
    if "\0" in "".join(top).rstrip(PADDING):
        raise not_a_table(file.path)
    if top and (declared := re.fullmatch(r'"?sep=(.)"?\n', top[0], re.IGNORECASE)):
        dialect = Dialect(declared[1])
        top[0] = "\n"
    else:
        dialect = guess_dialect(top, options.wanted)
    rows = numbered_rows(top, dialect)
    if (width := max((len(cells) for _, cells in rows), default=0)) > MAX_CELLS_A_ROW:
        check_columns(origin, width)
    header = find_header(origin, rows, options.wanted, options.settings.header)
    if _has_row_names(top, rows, dialect, header):
        log.info(f"{origin}: the header is one cell short, so each row's first cell is taken for its name.")
        header = replace(header, cells=["", *header.cells])
    return read_body(file, top, dialect, header, options)


def _has_row_names(top: list[str], rows: list[Row], dialect: Dialect, header: Header) -> bool:
    """Apply the rule of R's `read.table`: each row has one cell more than the header, a unique name."""
    body = [(number, cells) for number, cells in rows if number >= header.first_row and cells]
    if len(body) > 1:
        body.pop()  # the last may be a remark, or be cut short where the top ends
    # A comma within every row, as in 1,5, gives one cell more too. R tells them apart by quoting the names.
    if dialect.separator == "," and not all(top[number - 1].startswith('"') for number, _ in body):
        return False
    return (
        header.is_given
        and all(len(cells) == len(header.cells) + 1 for _, cells in body)
        and any(cells[-1].strip() for _, cells in body)
        and len({cells[0] for _, cells in body}) == len(body)
    )


def top_lines(file: TextFile) -> list[str]:
    lines = _take(file.lines, _MIN_TOP_LINES, _MAX_TOP_CHARACTERS)
    n_more = _TOP_CHARACTERS * len(lines) // max(1, sum(map(len, lines)))
    lines += _take(file.lines, min(n_more, _MAX_TOP_LINES), _MAX_TOP_CHARACTERS)
    return [lines[0].lstrip("\ufeff"), *lines[1:]] if lines else []


def _take(lines: Iterator[str], n_lines: int, n_characters: int) -> list[str]:
    """Take lines until either count is reached."""
    taken = []
    for line in islice(lines, n_lines):
        taken.append(line)
        n_characters -= len(line)
        if n_characters <= 0:
            break
    return taken


def numbered_rows(lines: list[str], dialect: Dialect) -> list[Row]:
    reader = csv.reader(dialect.tidy(lines), **dialect.options)
    rows = []
    number = 1
    with long_cells():
        for cells in reader:
            rows.append((number, cells))
            number = reader.line_num + 1
    return rows


def read_body(
    file: TextFile, top: list[str], dialect: Dialect, header: Header, options: ReadOptions
) -> Sheet:
    """`top` is what has been read of the file so far."""
    check_columns(file.path, sum(map(bool, header.cells)) or len(header.cells))
    sample = [cells for number, cells in numbered_rows(top, dialect) if number >= header.first_row]
    # A row may span lines, so the top shows how many rows the lines make. Joining the pieces copies them.
    n_rows = file.n_lines_held * len(sample) // max(1, len(top) - header.first_row + 1)
    check_cells(file.path, n_rows, header.n_named, 2 * BYTES_A_CELL)
    marks = shown_marks(chain.from_iterable(sample))
    shown = min(marks) if len(marks) == 1 else ""
    mark = _MARKS.get(options.settings.decimal or shown, _NO_MARK)
    lines = dialect.tidy(chain(top[header.first_row - 1 :], file.lines))
    body = _Body(file, lines, dialect, header, mark, _plain_columns(header, sample, mark, options))
    return Sheet(str(file.path), header, body.pieces(), marks, body.short_rows)


def _plain_columns(header: Header, sample: list[list[str]], mark: str, options: ReadOptions) -> set[int]:
    """Those that begin with numbers which have one reading only, unless their spelling matters."""
    is_plain = re.compile(_PLAIN.replace("MARK", re.escape(mark))).fullmatch
    full = [cells for cells in sample if len(cells) >= len(header.cells)]
    as_text = {fold(name) for name in options.text_columns}
    names = map(fold, header.cells if header.is_given else range(len(header.cells)))
    return {
        position
        for position, (name, cells) in enumerate(zip(names, zip(*full, strict=False), strict=False))
        if name not in as_text and not VERSION_NAME.search(name) and all(map(is_plain, cells))
    }


@dataclass
class _Body:
    file: TextFile
    lines: Iterator[str]
    dialect: Dialect
    header: Header
    mark: str
    plain: set[int]
    short_rows: dict[int, int] = field(default_factory=dict)
    n_lines_read: int = 0
    announced_at: float = field(default_factory=time.monotonic)

    def pieces(self) -> Iterator[pd.DataFrame]:
        size = np.clip(_CELLS_A_PIECE // len(self.header.cells), _MIN_LINES_A_PIECE, _MAX_LINES_A_PIECE)
        while block := _take(self.lines, int(size), BYTES_A_PIECE):
            block[-1] = block[-1].rstrip(PADDING)
            piece = self._parse(block)
            self.n_lines_read += len(block)
            if time.monotonic() - self.announced_at > _SECONDS_BETWEEN_NEWS:
                log.info(
                    f"Reading {self.file.path}: {self.file.share_read:.0%}, {self.n_lines_read:,} lines."
                )
                self.announced_at = time.monotonic()
            yield piece

    def _parse(self, block: list[str]) -> pd.DataFrame:
        width = len(self.header.cells)
        first = self.header.first_row + self.n_lines_read
        text = "".join(block)
        if self.dialect.quote in text or self.dialect.separator == " ":
            widths, ends = self._quoted_widths(block, first)
        else:
            widths = np.array([line.count(self.dialect.separator) for line in block]) + 1
            ends = np.arange(len(block)) + 1
        starts = np.append(0, ends[:-1])
        odd = (widths != width).nonzero()[0]
        rows = ((first + starts[n], self._cells(block[starts[n] : ends[n]])) for n in odd)
        is_kept = np.ones(len(widths), bool)
        is_kept[odd] = check_widths(str(self.file.path), rows, self.header)
        is_short = is_kept & (widths < self.header.n_named)
        self.short_rows.update(
            zip((first + starts[is_short]).tolist(), widths[is_short].tolist(), strict=True)
        )
        if len(odd) or len(widths) < len(block):
            text = "".join(compress(block, is_kept.repeat(ends - starts)))
        frame = pd.read_csv(
            io.BytesIO(f"{self.dialect.separator.join(['_'] * width)}\n{text}".replace("\0", "").encode()),
            header=0,
            names=range(width),
            usecols=range(width),
            index_col=False,
            dtype=dict.fromkeys(set(range(width)) - self.plain, object),
            na_values=dict.fromkeys(self.plain, _GAPS),
            keep_default_na=False,
            decimal=self.mark,
            skip_blank_lines=False,
            low_memory=False,
            **self.dialect.options,
        )
        return frame.set_axis(first + starts[is_kept])

    def _cells(self, lines: list[str]) -> list[str]:
        with long_cells():
            return [cell.strip() for cell in next(csv.reader(lines, **self.dialect.options), [])]

    def _quoted_widths(self, block: list[str], first: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cells, and the line after it. A row that goes on past the block is added to it."""
        n_lines = len(block)

        def beyond() -> Iterator[str]:
            for line in self.lines:
                block.append(line)
                yield line

        reader = csv.reader(chain(block[:], beyond()), **self.dialect.options)
        widths = []
        ends = [0]
        with long_cells():
            while ends[-1] < n_lines:
                widths.append(len(next(reader)))
                ends.append(reader.line_num)
                if ends[-1] - ends[-2] > 1 or (ends[-1] == len(block) and block[-1].count('"') % 2):
                    self._check_quotes(block[ends[-2] : ends[-1]], first + ends[-2])
        return np.array(widths), np.array(ends[1:])

    def _check_quotes(self, lines: list[str], number: int) -> None:
        """A stray quotation mark swallows rows up to the next one, which is then not at the end of a cell."""
        try:
            next(csv.reader(lines, strict=True, **self.dialect.options))
        except csv.Error:
            raise InputError(
                f"{self.file.path}, row {number}: a quotation mark is not closed. "
                "Check the quotation marks there."
            ) from None
