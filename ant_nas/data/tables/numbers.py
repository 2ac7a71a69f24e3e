"""Reading numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError
from ant_nas.data.tables.table import Table

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "nil", "missing"}
    | {"?", "-", "--", "–", "—", "."}
    | {"\\n", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
    | {"inf", "+inf", "-inf", "infinity", "-infinity"}
)
"""Folded cells that stand for no value."""

N_ROWS_TO_JUDGE = 20_000
"""What kind of cells a column has is judged on this many, evenly spaced."""

BOOLEANS = dict.fromkeys(["true", "yes", "y", "t"], 1.0) | dict.fromkeys(["false", "no", "n", "f"], 0.0)
"""Folded cells that stand for 1 and 0."""

_DECORATION = re.compile(r"[$€£¥₹]|^'|^=(?=\")|\"|(?<=\d)[ '’](?=\d{3}(?!\d))")
_NUMERAL = r"[-+]?(?:(?:[1-9]\d{0,2}(?:GROUP\d{2,3})*GROUP\d{3}|\d+)(?:MARK\d*)?|MARK\d+)(?:e[-+]?\d+)?"
_PLAIN = re.compile(r"-?[0-9]{1,18}(?:([.,])(?:[0-9]{1,2}|[0-9]{4,}))?")
_CONVENTIONS = {
    name: (
        re.compile(_NUMERAL.replace("GROUP", re.escape(group)).replace("MARK", re.escape(mark))),
        group,
        mark,
    )
    for name, group, mark in [("point", ",", "."), ("comma", ".", ",")]
}


@dataclass(frozen=True)
class Reading:
    """A column read as numbers."""

    values: np.ndarray
    """float64 [N], with NaN where a cell is missing or unreadable."""
    unreadable: np.ndarray
    """bool [N]."""
    decimal: str | None = None
    """The decimal mark, "point" or "comma", if anything has shown it."""

    @property
    def share_read(self) -> float:
        """The share of the filled cells that could be read."""
        n_read = int(np.isfinite(self.values).sum())
        return n_read / max(1, n_read + int(self.unreadable.sum()))

    def checked(self, table: Table, name: str, expected: str) -> np.ndarray:
        if self.unreadable.any():
            row = int(self.unreadable.argmax())
            cell = table.frame[name].iloc[row]
            raise InputError(f"{table.place(name, row)}: {cell!r} is not {expected}. Correct or empty it.")
        return self.values


def read_numbers(
    table: Table, name: str, missing: Collection[str] = (), decimal: str | None = None, unit: str = ""
) -> Reading:
    """Read numbers and booleans. `missing` adds to MISSING; `decimal` settles what the table leaves open."""
    column = table.frame[name]
    if pd.api.types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if pd.api.types.is_complex_dtype(column):
        raise InputError(f"{table.origin}: column {name!r} holds complex numbers, which are not supported.")
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        marks = {table.decimal} if table.decimal else table.marks or ()
        mark = next(iter(marks)) if len(marks) == 1 and table.marks is not None else None
        return Reading(np.where(np.isinf(values), np.nan, values), np.zeros(len(values), bool), mark)
    if (reading := _floats_and_text(table, name, missing, decimal, unit)) is not None:
        return reading
    codes, cells = table.distinct(name)
    is_missing = (cells.isin(MISSING) | cells.isin(missing)).to_numpy()
    if cells[~is_missing].isin([*BOOLEANS, "0", "1"]).all():
        values = cells.map(BOOLEANS | {"0": 0.0, "1": 1.0}).to_numpy(dtype=np.float64)
    else:
        numerals = (cells.str.removesuffix(unit) if unit else cells).mask(is_missing, "")
        values, decimal = _read_numerals(table, name, numerals, codes, decimal)
    return Reading(values[codes], (np.isnan(values) & ~is_missing)[codes], decimal)


def _floats_and_text(
    table: Table, name: str, missing: Collection[str], decimal: str | None, unit: str
) -> Reading | None:
    """A column that holds floats beside text: the floats are taken as they are."""
    column = table.frame[name]
    if column.dtype != object or pd.api.types.infer_dtype(column) in ("string", "boolean", "empty"):
        return None
    cells = column.to_numpy()
    is_float = np.array([isinstance(cell, float) for cell in cells], bool)
    if not is_float.any():
        return None
    others = replace(table, frame=column[~is_float].to_frame(), marks=table.decimal_marks)
    rest = read_numbers(others, name, missing, decimal, unit)
    values = np.empty(len(cells))
    values[is_float] = cells[is_float]
    values[~is_float] = rest.values
    unreadable = np.zeros(len(cells), bool)
    unreadable[~is_float] = rest.unreadable
    return Reading(np.where(np.isinf(values), np.nan, values), unreadable, rest.decimal)


def _read_numerals(
    table: Table, name: str, cells: pd.Series, codes: np.ndarray, usual: str | None
) -> tuple[np.ndarray, str | None]:
    """Choose between 1,234.5 and 1.234,5: as told, else as the column shows, else as the table does."""
    point, comma = np.array([_both_values(cell) for cell in cells], np.float64).reshape(-1, 2).T
    only_point = np.isnan(comma) & ~np.isnan(point)
    only_comma = np.isnan(point) & ~np.isnan(comma)
    shown = {mark for mark, only in [("point", only_point), ("comma", only_comma)] if only.any()}
    either = np.where(np.isnan(point), comma, point)
    ambiguous = ~np.isnan(point) & ~np.isnan(comma) & (point != comma)
    marks = {table.decimal} if table.decimal else shown or table.decimal_marks or {usual or ""}
    if marks == {"comma"}:
        return np.where(ambiguous, comma, either), "comma"
    if marks == {"point"} or not ambiguous.any():
        return either, "point" if marks == {"point"} else None
    # 7.730 is a fraction, unless it stands beside the likes of 848, as thousands would.
    if not (only_comma.any() or cells[ambiguous].str.contains(",").any() or (point == comma).any()):
        return either, "point"
    row = int(ambiguous[codes].argmax())
    raise InputError(
        f"{table.place(name, row)}: {cells[codes[row]]!r} could be {point[codes[row]]:g} or "
        f"{comma[codes[row]]:g}. Say which with --set data.decimal=point or --set data.decimal=comma."
    )


def _both_values(cell: str) -> tuple[float, float]:
    if plain := _PLAIN.fullmatch(cell):
        value = float(cell.replace(",", "."))
        return (np.nan if plain[1] == "," else value), (np.nan if plain[1] == "." else value)
    numeral, factor = _undecorated(cell)
    return _value(numeral, factor, "point"), _value(numeral, factor, "comma")


def _undecorated(cell: str) -> tuple[str, float]:
    """A numeral without currency signs, digit spacing, per cent or brackets, and the factor they imply."""
    numeral = _DECORATION.sub("", cell).replace("−", "-").strip()
    factor = 1.0
    if numeral.startswith("(") and numeral.endswith(")"):
        numeral = numeral[1:-1].strip()
        factor = -1.0
    elif numeral.endswith("-"):
        numeral = numeral[:-1].strip()
        factor = -1.0
    if numeral.endswith("%"):
        numeral = numeral[:-1].strip()
        factor = factor / 100
    return numeral.replace("- ", "-"), factor


def _value(numeral: str, factor: float, convention: str) -> float:
    pattern, group, mark = _CONVENTIONS[convention]
    if not pattern.fullmatch(numeral):
        return np.nan
    value = float(numeral.replace(group, "").replace(mark, ".")) * factor
    return value if math.isfinite(value) else np.nan


def share_in_per_cent(table: Table, name: str) -> float:
    """Of the distinct cells with a number besides 0."""
    if pd.api.types.is_numeric_dtype(table.frame[name]):
        return 0
    cells = table.select([name]).thinned(N_ROWS_TO_JUDGE).distinct(name)[1]
    cells = cells[cells.str.contains("[1-9]")]
    return float(cells.str.contains("%").mean()) if len(cells) else 0


def has_letter_codes(table: Table, name: str) -> bool:
    """Whether a column mixes T or F with Y or N, which are then no truth values."""
    cells = set(table.distinct(name)[1])
    return bool(cells & {"t", "f"} and cells & {"y", "n", "yes", "no"})


def canonical(cell: str) -> str:
    """One spelling for a folded category: +1.0 is 1, and every kind of missing cell is ""."""
    return (
        ""
        if cell.casefold() in MISSING
        else re.sub(r"^(?:\+(?=\d))?(-?\d+)(?:[.,](?:00?|0{4,}))?$", r"\1", cell)
    )
