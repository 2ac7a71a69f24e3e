"""Files that hold one table."""

import datetime
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from ant_nas.common.errors import InputError, listing
from ant_nas.common.lazy import require
from ant_nas.data.readers.arff import read_arff
from ant_nas.data.readers.delimited import read_delimited
from ant_nas.data.readers.headers import MAX_TITLE_ROWS, find_header
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.sheets import Sheet
from ant_nas.data.readers.text_files import open_text
from ant_nas.data.tables.table import Table, fold

log = logging.getLogger(__name__)

_N_TOP_ROWS = 250
_PARQUET_ROWS_A_PIECE = 100_000


def read(path: Path, options: ReadOptions, *, whole: bool) -> Iterator[Table]:
    """The table, in one piece or in pieces of bounded size."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        yield from _read_parquet(path, whole)
    elif suffix in (".xlsx", ".xlsm", ".xls"):
        yield from _read_workbook(path, options).tables(whole=whole)
    else:
        reader = read_arff if ".arff" in path.name.lower() else read_delimited
        with open_text(path, options.settings.encoding) as file:
            yield from reader(file, options).tables(whole=whole)


def _read_parquet(path: Path, whole: bool) -> Iterator[Table]:
    require("pyarrow", extra="tables", purpose="Reading Parquet")
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            n_rows = 0
            for piece in [file.read()] if whole else file.iter_batches(_PARQUET_ROWS_A_PIECE):
                yield Table.of(str(path), piece.to_pandas(), first_row=n_rows + 1)
                n_rows += len(piece)
    except (ValueError, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _read_workbook(path: Path, options: ReadOptions) -> Sheet:
    """The first sheet with the most of the wanted columns; without any, the longest."""
    if path.suffix.lower() == ".xls":
        require("xlrd", extra="tables", purpose="Reading .xls files")
    try:
        frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    except Exception as error:  # the zip, XML and BIFF parsers each have errors of their own
        raise InputError(f"{path} cannot be read as an Excel workbook: {error}") from None

    def merit(name: str) -> tuple[int, int]:
        top = frames[name].head(MAX_TITLE_ROWS).to_numpy()
        return max((len(options.wanted & set(map(fold, row))) for row in top), default=0), len(frames[name])

    chosen = max(frames, key=merit)
    if sum(not frame.empty for frame in frames.values()) > 1:
        log.info(f"{path}: reading the sheet {chosen!r}, of {listing(map(repr, frames))}.")
    cells = frames[chosen].map(_as_text).astype(object)
    cells.index += 1
    top = [(number, row) for number, *row in cells.head(_N_TOP_ROWS).itertuples()]
    header = find_header(str(path), top, options.wanted, options.settings.header)
    return Sheet(str(path), header, iter([cells.loc[header.first_row :]]))


def _as_text(cell: Any) -> str:
    """A typed cell, written so that it can be read back in one way only."""
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, float) and len(str(cell).partition(".")[2]) == 3:
        return f"{cell}0"
    return "" if pd.isna(cell) else str(cell).strip()
