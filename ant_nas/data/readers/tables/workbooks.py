"""Excel workbooks. Only the filled cells are kept, since one stray cell can make a sheet span billions."""

import datetime
import logging
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, listing
from ant_nas.common.lazy import require
from ant_nas.data.readers.limits import check_cells, check_columns, check_memory
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.tables.headers import MAX_TITLE_ROWS, find_header
from ant_nas.data.readers.tables.sheets import Sheet, announce_empty_rows
from ant_nas.data.tables.table import fold

log = logging.getLogger(__name__)

_Cells = dict[int, str]
"""The filled cells of a row, by their position."""
_Sheets = dict[str, Callable[[], Iterator[_Cells]]]
"""Each sheet's name, and a function that reads its rows from the top."""

_N_TOP_ROWS = 250
"""These hold the titles, the header, and the rows that the header is judged against."""
_MAX_ROWS = 2**20
"""Excel's own limit. openpyxl would count up to any row that a damaged file names."""
_XLS_STARTS = (b"\xd0", b"\x09")
"""An .xls file begins with one of these. Its suffix is no guide, since programs often give the wrong one."""
_BYTES_A_BYTE_OF_XML = 2
"""A number takes about 45 bytes in the file, and over 100 as text in a row."""


def read_workbook(path: Path, options: ReadOptions) -> Sheet:
    """Read the sheet that has the most of the wanted columns and, among equals, the most rows."""
    rows = _chosen_rows(path, options.wanted)
    filled = sorted(set().union(*rows.values()))
    check_columns(path, len(filled))
    positions = range(max(filled, default=-1) + 1)
    top = [(number, _spread(cells, positions)) for number, cells in islice(rows.items(), _N_TOP_ROWS)]
    header = find_header(str(path), top, options.wanted, options.settings.header)

    # Without a header a column is known by its position, so the empty ones count too.
    columns = filled if header.is_given else positions
    numbers = [number for number in rows if number >= header.first_row]
    check_cells(path, len(numbers), len(columns))
    values = np.empty((len(numbers), len(columns)), object)
    for row, number in zip(values, numbers, strict=True):
        row[:] = _spread(rows.pop(number), columns)
    announce_empty_rows(str(path), np.setdiff1d(range(header.first_row, max(numbers, default=0)), numbers))
    return Sheet(str(path), header, iter([pd.DataFrame(values, numbers, columns, dtype=object)]))


def _spread(cells: _Cells, positions: Iterable[int]) -> list[str]:
    return [cells.get(position, "") for position in positions]


def _chosen_rows(path: Path, wanted: set[str]) -> dict[int, _Cells]:
    """Return the filled rows of the best sheet, by their number. Of worse sheets, only the top is read."""
    with path.open("rb") as file:
        is_old = file.read(1) in _XLS_STARTS
    try:
        with _open_xls(path) if is_old else _open_xlsx(path) as sheets:
            tops = {name: list(islice(rows(), MAX_TITLE_ROWS)) for name, rows in sheets.items()}
            n_wanted = {
                name: max((len(wanted.intersection(map(fold, row.values()))) for row in top), default=0)
                for name, top in tops.items()
            }
            best = [name for name in sheets if n_wanted[name] == max(n_wanted.values())]
            candidates = ((name, _filled_rows(path, sheets[name]())) for name in best)
            chosen, rows = max(candidates, key=lambda candidate: len(candidate[1]))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the zip, XML and BIFF parsers each have errors of their own
        raise InputError(f"{path} cannot be read as an Excel workbook: {error}") from None
    if any(any(top) for name, top in tops.items() if name != chosen):
        log.info(f"{path}: reading the sheet {chosen!r}, of {listing(map(repr, tops))}.")
    return rows


def _filled_rows(path: Path, rows: Iterator[_Cells]) -> dict[int, _Cells]:
    filled = {}
    for number, cells in enumerate(rows, start=1):
        if cells:
            check_columns(path, len(cells))
            filled[number] = cells
        elif number > _MAX_ROWS:
            raise ValueError(f"it goes on past row {_MAX_ROWS:,}, which is Excel's last.")
    return filled


@contextmanager
def _open_xlsx(path: Path) -> Iterator[_Sheets]:
    import openpyxl  # here, because the import is slow and most data is no workbook

    def rows(sheet: Any) -> Iterator[_Cells]:
        sheet.reset_dimensions()  # or each row is padded to the size that the file claims
        for row in sheet.rows:
            yield _as_texts(
                (cell.column - 1, cell.value)
                for cell in row
                if cell.value is not None and cell.data_type != "e"  # an error such as #DIV/0! is missing
            )

    with path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            n_bytes = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
        check_memory(path, "its unpacked sheets", _BYTES_A_BYTE_OF_XML * n_bytes)
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
            yield {sheet.title: partial(rows, sheet) for sheet in book.worksheets}


@contextmanager
def _open_xls(path: Path) -> Iterator[_Sheets]:
    require("xlrd", extra="tables", purpose="Reading .xls files")
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            with suppress(OverflowError):  # a large number may be formatted as a date
                moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
                return moment.time() if 0 <= cell.value < 1 else moment
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        return "" if cell.ctype == xlrd.XL_CELL_ERROR else cell.value

    def rows(name: str) -> Iterator[_Cells]:
        for row in book.sheet_by_name(name).get_rows():
            yield _as_texts(enumerate(map(value, row)))

    with xlrd.open_workbook(path, ragged_rows=True) as book:
        yield {name: partial(rows, name) for name in book.sheet_names()}


def _as_texts(cells: Iterable[tuple[int, Any]]) -> _Cells:
    return {position: text for position, cell in cells if (text := _as_text(cell))}


def _as_text(cell: Any) -> str:
    """Write a typed cell so that it can be read back in one way only."""
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, float) and len(str(cell).partition(".")[2]) == 3:
        return f"{cell}0"
    return str(cell).strip()
