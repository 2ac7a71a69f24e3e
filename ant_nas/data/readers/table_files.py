"""CSV, Excel and Parquet files: finding the table among titles, gaps and totals."""

import datetime
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, count, listing
from ant_nas.common.lazy import require
from ant_nas.data.readers.delimited import Line, read_lines
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table, distinct_names, fold

log = logging.getLogger(__name__)

_MAX_TITLE_ROWS = 30
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")


def read(path: Path, expected: Sequence[str]) -> Table:
    """Read a table. The `expected` column names help to find its header."""
    suffix = path.suffix.lower()
    wanted = {fold(name) for name in expected}
    if suffix in (".parquet", ".pq"):
        require("pyarrow", extra="tables", purpose="Reading Parquet")
        try:
            return Table.of(str(path), pd.read_parquet(path))
        except (ValueError, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    lines = _read_sheet(path, wanted) if suffix in (".xlsx", ".xlsm", ".xls") else read_lines(path)
    return _assemble(str(path), lines, wanted)


def _read_sheet(path: Path, wanted: set[str]) -> list[Line]:
    """The first sheet with the most of the wanted columns; without any, the longest."""
    if path.suffix.lower() == ".xls":
        require("xlrd", extra="tables", purpose="Reading .xls files")
    try:
        frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, keep_default_na=False)
    except Exception as error:  # the zip, XML and BIFF parsers each have errors of their own
        raise InputError(f"{path} cannot be read as an Excel workbook: {error}") from None

    def merit(name: str) -> tuple[int, int]:
        top = frames[name].head(_MAX_TITLE_ROWS).to_numpy()
        return max((len(wanted & set(map(fold, row))) for row in top), default=0), len(frames[name])

    chosen = max(frames, key=merit)
    if sum(not frame.empty for frame in frames.values()) > 1:
        log.info(f"{path}: reading the sheet {chosen!r}, of {listing(map(repr, frames))}.")
    return [
        (number, list(map(_as_text, row))) for number, row in enumerate(frames[chosen].to_numpy(), start=1)
    ]


def _as_text(cell: Any) -> str:
    """A typed cell, written so that it can be read back in one way only."""
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, float) and re.fullmatch(r"-?\d+\.\d{3}", str(cell)):
        return f"{cell}0"
    return "" if pd.isna(cell) else str(cell)


def _assemble(origin: str, lines: list[Line], wanted: set[str]) -> Table:
    empty = [number for number, cells in lines if len(cells) > 1 and not any(map(str.strip, cells))]
    lines = [(number, stripped) for number, cells in lines if any(stripped := [c.strip() for c in cells])]
    if not lines:
        raise InputError(f"{origin} is empty.")
    position = _find_header(origin, lines[:_MAX_TITLE_ROWS], wanted)
    header = lines[position][1]
    if position:
        log.info(f"{origin}: taking row {lines[position][0]} for the header, and skipping what is above it.")
    body = _without_footer(origin, [line for line in lines[position + 1 :] if line[1] != header], len(header))
    if skipped := [number for number in empty if body and lines[position][0] < number < body[-1][0]]:
        log.warning(f"{origin}: skipping {count(len(skipped), 'empty row')}: {listing(skipped)}.")
    for number, cells in body:
        if any(cells[len(header) :]):
            raise InputError(
                f"{origin}, row {number}: {len(cells)} cells, but the header has {len(header)}. "
                "Put quotation marks around cells that contain the separator."
            )
    n_named = max(n for n, name in enumerate(header, start=1) if name)
    if short := [number for number, cells in body if len(cells) < n_named]:
        log.warning(
            f"{origin}: {count(len(short), 'row')} end early ({listing(short)}); the rest counts as missing."
        )
    frame = pd.DataFrame(
        [cells[: len(header)] + [""] * (len(header) - len(cells)) for _, cells in body],
        index=[number for number, _ in body],
        columns=range(len(header)),
        dtype=object,
    )
    used = [n for n, name in enumerate(header) if name or frame[n].any()]
    return Table(origin, frame[used].set_axis(distinct_names([header[n] for n in used]), axis=1))


def _find_header(origin: str, lines: list[Line], wanted: set[str]) -> int:
    """Of the rows that are nearly as full as the fullest, the first with the most of the wanted names."""
    filled = [sum(map(bool, cells)) for _, cells in lines]
    usual = sorted(filled)[len(filled) // 2] if len(filled) > 2 else max(filled)
    candidates = [n for n in range(len(lines)) if filled[n] >= max(min(2, usual), 0.75 * usual - 0.5)]
    matches = {n: len(wanted & set(map(fold, lines[n][1]))) for n in candidates}
    position = max(candidates, key=matches.__getitem__)
    number, cells = lines[position]
    if not matches[position] and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells) / 2:
        raise InputError(
            f"{origin}, row {number}: these look like values. Add a header row that names the columns."
        )
    return position


def _without_footer(origin: str, body: list[Line], width: int) -> list[Line]:
    """Drop comment lines, and totals and one-cell remarks at the end."""
    body = [
        (number, cells) for number, cells in body if not (cells[0].startswith("#") and len(cells) < width)
    ]
    while len(body) > 1:
        number, cells = body[-1]
        filled = [fold(cell) for cell in cells if cell]
        is_remark = width > 2 and len(filled) == 1 and bool(cells[0]) and " " in filled[0]
        is_total = _TOTAL.fullmatch(filled[0]) and not any(
            filled[0] in map(fold, c[:2]) for _, c in body[:-1]
        )
        if not (is_remark or (is_total and (len(filled) < width or _adds_up(body)))):
            break
        log.warning(
            f"{origin}: skipping row {number}, which looks like a {'remark' if is_remark else 'total'}."
        )
        body.pop()
    return body


def _adds_up(body: list[Line]) -> bool:
    """Whether the last row has the sum of some column."""
    frame = pd.DataFrame([cells for _, cells in body], dtype=object).rename(columns=str)
    tables = [Table("", frame, decimal=mark) for mark in ("point", "comma")]
    columns = (read_numbers(table, name).values for table in tables for name in table.names)
    return any(values[-1] and np.isclose(values[-1], np.nansum(values[:-1]), rtol=0.01) for values in columns)
