"""Reading dates and times."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ant_nas.common.errors import InputError
from ant_nas.data.tables.numbers import MISSING, Reading
from ant_nas.data.tables.table import Table

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:[ t,]+\d{1,2}:\d\d.*)?"
_UNAMBIGUOUS = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d{{4}}-\d\d"
    rf"|(?:[a-z]+, )?\d\d?(?:st|nd|rd|th)?[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|(?:[a-z]+, )?{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}){_TIME}"
)
_DAY_AND_MONTH = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d{{4}}|\d\d){_TIME}")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_VERSION = re.compile(r"\d+\.\d+\.\d\d?")
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")


def looks_like_dates(table: Table, name: str) -> bool:
    if pd.api.types.is_datetime64_any_dtype(table.frame[name]):
        return True
    if pd.api.types.is_numeric_dtype(table.frame[name]):
        return False
    codes, cells = table.distinct(name)
    filled = ~cells.isin(MISSING).to_numpy()[codes]
    return bool(filled.any() and _is_date(cells, strictly=True)[codes][filled].mean() >= 0.95)


def shown_order(table: Table, name: str) -> bool | None:
    """Whether the column's dates have the day first, if they show it."""
    if _all_iso(table, name) is not None:
        return None
    fields = [m for cell in table.distinct(name)[1] if (m := _DAY_AND_MONTH.fullmatch(cell))]
    day_first = any(int(m[1]) > 12 or m[2] == "." for m in fields)
    month_first = any(int(m[3]) > 12 for m in fields)
    if day_first and month_first:
        raise InputError(
            f"{table.origin}: column {name!r} mixes day-first and month-first dates. Use YYYY-MM-DD."
        )
    return day_first if day_first or month_first else None


def read_dates(table: Table, name: str, day_first: bool | None = None, *, unit: str = "s") -> Reading:
    """Read a column as days since 1970 in UTC, to a whole `unit`. `day_first` settles what it leaves open."""
    column = table.frame[name]
    if pd.api.types.is_datetime64_any_dtype(column):
        return Reading(_days(pd.to_datetime(column, utc=True), unit), np.zeros(len(column), bool))
    if (days := _all_iso(table, name, unit)) is not None:
        return Reading(days, np.zeros(len(column), bool))
    codes, cells = table.distinct(name)
    numeric = cells.map(lambda cell: bool(_DAY_AND_MONTH.fullmatch(cell))).to_numpy(bool)
    orders = (shown_order(table, name), table.date_orders.get(name), table.day_first, day_first)
    order = next((each for each in orders if each is not None), None)
    if numeric.any() and order is not None and table.date_orders.setdefault(name, order) != order:
        raise InputError(
            f"{table.origin}: in column {name!r}, the first dates were read in another order than later ones "
            f"show. Add --set data.day_first={str(order).lower()}."
        )
    if numeric.any() and order is None:
        row = int(numeric[codes].argmax())
        raise InputError(
            f"{table.place(name, row)}: in {cells[codes[row]]!r} the day could be first or second. "
            "Say which with --set data.day_first=true or --set data.day_first=false."
        )
    values = np.full(len(cells), np.nan)
    for chosen, dayfirst in [(numeric, bool(order)), (_is_date(cells) & ~numeric, False)]:
        values[chosen] = _parse(cells[chosen].str.upper(), dayfirst, unit)
    return Reading(values[codes], (np.isnan(values) & ~cells.isin(MISSING).to_numpy())[codes])


def _all_iso(table: Table, name: str, unit: str = "s") -> np.ndarray | None:
    """The days, if every filled cell begins with YYYY-MM-DD. Such a column needs no work for each cell."""
    column = table.frame[name]
    if pd.api.types.is_datetime64_any_dtype(column):
        return None
    codes, cells = table.factorize(name)
    if not all(isinstance(cell, str) and (not cell or _ISO.match(cell)) for cell in cells):
        return None
    days = _days(pd.to_datetime(pd.Series(cells), format="ISO8601", utc=True, errors="coerce"), unit)
    return None if (np.isnan(days) & (cells != "")).any() else days[codes]


def _parse(texts: pd.Series, day_first: bool, unit: str) -> np.ndarray:
    """Those that have the first one's format are parsed together, and the rest one by one."""
    days = np.full(len(texts), np.nan)
    with warnings.catch_warnings(action="ignore"):
        usual = guess_datetime_format(texts.iloc[0], day_first) if len(texts) else None
    if usual and "%Y" in usual and (usual.find("%d") < usual.find("%m")) == day_first:
        days[:] = _days(pd.to_datetime(texts, format=usual, utc=True, errors="coerce"), unit)
    rest = np.isnan(days)
    days[rest] = _days(
        pd.to_datetime(texts[rest], format="mixed", dayfirst=day_first, utc=True, errors="coerce"), unit
    )
    return days


def _is_date(cells: pd.Series, *, strictly: bool = False) -> np.ndarray:
    """Strictly, a version such as 1.2.10 and a time such as 18.00.00 are none."""

    def is_date(cell: str) -> bool:
        if not (fields := _DAY_AND_MONTH.fullmatch(cell)):
            return bool(_UNAMBIGUOUS.fullmatch(cell))
        low, high = sorted((int(fields[1]), int(fields[3])))
        is_version = _VERSION.fullmatch(cell) and len(cell) < len("dd.mm.yy")
        return not strictly or (1 <= low <= 12 and high <= 31 and not is_version)

    return np.array([is_date(cell) for cell in cells], bool)


def _days(moments: pd.Series, unit: str) -> np.ndarray:
    seconds = (moments.dt.as_unit(unit) - _EPOCH.as_unit(unit)).dt.total_seconds()
    return seconds.to_numpy(dtype=np.float64, na_value=np.nan) / 86_400
