"""The rows below a header, less those that are no data: gaps, comments, repeated headers and totals."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, count, listing
from ant_nas.data.readers.tables.headers import Header, Row
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table, fold

log = logging.getLogger(__name__)

_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?")
_MAX_FOOTER_ROWS = 30


@dataclass(frozen=True)
class Sheet:
    origin: str
    header: Header
    pieces: Iterator[pd.DataFrame]
    """Their columns are numbered from 0 and their rows from 1, as in the file. Empty ones may be left out."""
    marks: set[str] | None = None
    """The decimal marks that the first rows show, if numbers have been parsed already."""
    short_rows: dict[int, int] = field(default_factory=dict)
    """The number of cells in each row that ends early, which a reader notes as it gives the pieces."""

    def tables(self, *, whole: bool) -> Iterator[Table]:
        """One table, or a piece at a time."""
        names = self.header.names()
        frames = self._frames()
        if whole:
            frames = iter([_joined(list(frames))])
        date_orders: dict[str, bool] = {}
        for frame in frames:
            self._announce_short_rows(frame)
            unnamed = [n for n in frame.columns if not self.header.cells[n]] if self.header.is_given else []
            frame = frame.drop(columns=[n for n in unnamed if _is_empty(frame[n]).all()])
            frame = frame.set_axis([names[n] for n in frame.columns], axis=1)
            yield Table(
                self.origin,
                frame,
                self.header.is_given,
                marks=self.marks,
                date_orders=date_orders,
                is_text=True,
            )

    def _frames(self) -> Iterator[pd.DataFrame]:
        """A short last piece joins the one before it, since a footer is judged against the rows above it."""
        held = None
        is_first = True
        for piece in self.pieces:
            if held is not None and len(piece) > _MAX_FOOTER_ROWS:
                yield self._without_gaps(held, is_last=False)
                held = None
                is_first = False
            held = piece if held is None else _joined([held, piece])
        if held is None:
            raise InputError(f"{self.origin} has no rows.")
        yield self._without_footer(self._without_gaps(held, is_last=True), is_whole=is_first)

    def _announce_short_rows(self, frame: pd.DataFrame) -> None:
        if short := frame.index.intersection(list(self.short_rows)).tolist():
            log.warning(
                f"{self.origin}: {count(len(short), 'row')} end early ({listing(short)}); "
                "the rest counts as missing."
            )
        for number in short:
            del self.short_rows[number]

    def _without_gaps(self, frame: pd.DataFrame, *, is_last: bool) -> pd.DataFrame:
        empty = frame.index
        repeats = frame.index
        is_text = (frame.dtypes == np.dtype(object)).to_dict()
        # Columns of numbers go first, since they rule most rows out without a loop.
        for n in sorted(is_text, key=is_text.__getitem__):
            if len(empty):
                empty = empty[_is_empty(frame[n].loc[empty])]
            if len(repeats):
                repeats = repeats[_equals(frame[n].loc[repeats], self.header.cells[n])]
        if not len(empty) and not len(repeats):
            return frame
        frame = frame.drop(index=empty.union(repeats))
        skipped = [row for row in empty if not is_last or (len(frame) and row < frame.index[-1])]
        announce_empty_rows(self.origin, skipped)
        return frame

    def _without_footer(self, frame: pd.DataFrame, *, is_whole: bool) -> pd.DataFrame:
        width = len(self.header.cells)
        # If the rows above have one cell too, such lines are this file's data.
        above = frame.index[max(0, len(frame) - _MAX_FOOTER_ROWS) :][:1]
        are_rows_wider = all(self.short_rows.get(number) != 1 for number in above)
        while len(frame) > 1:
            last = frame.iloc[-1].reindex(range(width))
            cells = ["" if pd.isna(cell) else fold(cell) for cell in last]
            filled = [cell for cell in cells if cell]
            is_beside_the_table = not any(cells[: self.header.n_named])
            is_remark = len(filled) == 1 and ((width > 2 and " " in cells[0]) or is_beside_the_table)
            is_remark |= are_rows_wider and self.short_rows.get(frame.index[-1]) == 1
            is_total = (
                any(map(_TOTAL.fullmatch, filled[:1]))
                and filled[0] not in map(fold, pd.unique(frame.iloc[:-1, :2].to_numpy().ravel()))
                and (len(filled) < width or _adds_up(frame, is_whole))
            )
            if not (is_remark or is_total):
                break
            kind = "remark" if is_remark else "total"
            log.warning(f"{self.origin}: skipping row {frame.index[-1]}, which looks like a {kind}.")
            frame = frame.iloc[:-1]
        return frame


def announce_empty_rows(origin: str, numbers: Collection[int]) -> None:
    if len(numbers):
        log.warning(f"{origin}: skipping {count(len(numbers), 'empty row')}: {listing(numbers)}.")


def check_widths(origin: str, rows: Iterable[Row], header: Header) -> list[bool]:
    """Which of these rows, whose width is not the header's, are data."""
    width = len(header.cells)
    are_data = []
    for number, cells in rows:
        if any(cells[width:]) and not cells[0].startswith(("# ", "% ")):
            raise InputError(
                f"{origin}, row {number}: {len(cells)} cells, but the header has {width}. "
                "Put quotation marks around cells that contain the separator."
            )
        is_uneven = len(cells) < width or any(cells[width:])
        are_data.append(any(cells) and not (is_uneven and cells[0].startswith(("#", "%"))))
    return are_data


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames)


def _equals(column: pd.Series, text: str) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return (column == pd.to_numeric(text, errors="coerce")).to_numpy()
    return np.array([isinstance(cell, str) and cell.strip() == text for cell in column.to_numpy()], bool)


def _is_empty(column: pd.Series) -> np.ndarray:
    return column.isna().to_numpy() | _equals(column, "")


def _adds_up(frame: pd.DataFrame, is_whole: bool) -> bool:
    """Whether the last row has the sum of some column or, below a part of the table, more than that."""
    tables = [Table("", frame.rename(columns=str), decimal=mark) for mark in ("point", "comma")]
    columns = (read_numbers(table, name).values for table in tables for name in table.names)
    shares = (np.nansum(values[:-1]) / values[-1] for values in columns if values[-1])
    return any((0.99 if is_whole else 0) < share <= 1.01 for share in shares)
