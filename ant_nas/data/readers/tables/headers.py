"""Finding a table's header among its first rows, below any titles and above any row of units."""

import logging
import re
from dataclasses import dataclass

from ant_nas.common.errors import InputError
from ant_nas.data.tables.numbers import MISSING
from ant_nas.data.tables.table import distinct_names, fold

log = logging.getLogger(__name__)

Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

MAX_TITLE_ROWS = 30
_N_ROWS_BELOW = 200
_N_COLUMNS_JUDGED = 100
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?(e[-+]?\d+)?", re.IGNORECASE)
_NO_UNIT = re.compile(r"[-–—]*|[\[(].*[\])]")


@dataclass(frozen=True)
class Header:
    cells: list[str]
    """As the file has them; all empty if it has no header."""
    first_row: int
    """The number of the first row of values."""

    @property
    def is_given(self) -> bool:
        return any(self.cells)

    @property
    def n_named(self) -> int:
        return max((n for n, name in enumerate(self.cells, start=1) if name), default=len(self.cells))

    def names(self) -> list[str]:
        return distinct_names(self.cells if self.is_given else range(len(self.cells)))


def find_header(origin: str, top: list[Row], wanted: set[str], has_header: bool | None) -> Header:
    """`wanted` are folded names that the header should have."""
    rows = [(number, stripped) for number, cells in top if any(stripped := [c.strip() for c in cells])]
    if not rows:
        raise InputError(f"{origin} is empty.")
    position = _first_full_row(rows[:MAX_TITLE_ROWS], wanted)
    number, cells = rows[position]
    below = [row for row in rows[position + 1 :] if row[1] != cells][:_N_ROWS_BELOW]
    if has_header is False or (has_header is None and _are_values(cells, below, wanted)):
        if has_header is None:
            log.warning(
                f"{origin} has no header, so its columns are named 0 to {len(cells) - 1}. "
                f"If row {number} is the header, add --set data.header=true."
            )
        number, cells = rows[_first_full_row(rows[:MAX_TITLE_ROWS], set())]
        return Header([""] * len(cells), number)
    if position:
        log.info(f"{origin}: taking row {number} for the header, and skipping what is above it.")
    if below and _are_units(below[0][1], below[1:]):
        log.warning(f"{origin}: skipping row {below[0][0]}, which looks like the columns' units.")
        number = below[0][0]
    return Header(cells, number + 1)


def _first_full_row(rows: list[Row], wanted: set[str]) -> int:
    """Of the rows that are nearly as full as is usual, the first with the most of the wanted names.

    A number among the values may equal a wanted name by chance, so only words can make a later row win.
    """
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = sorted(filled)[len(filled) // 2] if len(filled) > 2 else max(filled)
    candidates = [n for n in range(len(rows)) if filled[n] >= max(min(2, usual), 0.75 * usual - 0.5)]
    words = {name for name in wanted if not _NUMBER.fullmatch(name)}
    return max(candidates, key=lambda n: len(words.intersection(map(fold, rows[n][1]))))


def _columns(cells: list[str], below: list[Row]) -> list[tuple[str, list[str]]]:
    """Each of a row's cells, with the filled cells under it. Of a wide table, those at both ends."""
    positions = range(len(cells))
    judged = sorted({*positions[:_N_COLUMNS_JUDGED], *positions[-_N_COLUMNS_JUDGED:]})
    return [(cells[n], [row[n] for _, row in below if n < len(row) and row[n]]) for n in judged]


def _is_numeric(column: list[str]) -> bool:
    filled = [cell for cell in column if cell.casefold() not in MISSING]
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > 0.9 * len(filled)


def _are_values(cells: list[str], below: list[Row], wanted: set[str]) -> bool:
    """Whether a row is like those below it."""
    named = [cell for cell in cells if cell]
    if named == [str(n) for n in range(len(named))]:  # pandas writes such a header for an array
        return False
    votes = 0
    for cell, column in _columns(cells, below):
        if cell in column or _NUMBER.fullmatch(cell):
            votes += 1
        elif fold(cell) in wanted or (_is_numeric(column) and fold(cell) not in MISSING):
            return False
        elif cell and len(set(column)) <= len(column) / 4:
            votes -= 1
    n_rivals = sum(not _NUMBER.fullmatch(cell) for cell in named) / 4
    return votes > n_rivals


def _are_units(cells: list[str], below: list[Row]) -> bool:
    """Words or dashes stand over all the numbers, and nothing in the row comes again."""
    columns = _columns(cells, below)
    over_numbers = [cell for cell, column in columns if _is_numeric(column)]
    over_text = [cell for cell, column in columns if not _is_numeric(column)]
    units = [
        cell for cell in over_numbers if fold(cell) not in MISSING or (cell and _NO_UNIT.fullmatch(cell))
    ]
    return (
        len(below) >= 3
        and len(units) >= (1 if all(map(_NO_UNIT.fullmatch, over_text)) else 2)
        and not any(re.match(r"\W*\d(?!/[a-z])", cell) for cell in over_numbers)
        and not any(cell in column for cell, column in columns)
    )
