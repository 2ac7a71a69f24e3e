"""Reading dates and times."""

import re

import numpy as np
import pandas as pd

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
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")


def looks_like_dates(table: Table, name: str) -> bool:
    if pd.api.types.is_datetime64_any_dtype(table.frame[name]):
        return True
    if pd.api.types.is_numeric_dtype(table.frame[name]):
        return False
    codes, cells = table.distinct(name)
    filled = ~cells.isin(MISSING).to_numpy()[codes]
    return bool(filled.any() and _is_date(cells)[codes][filled].mean() >= 0.95)


def shown_order(table: Table, name: str) -> bool | None:
    """Whether the column's dates have the day first, if they show it."""
    fields = [m for cell in table.distinct(name)[1] if (m := _DAY_AND_MONTH.fullmatch(cell))]
    day_first = any(int(m[1]) > 12 or m[2] == "." for m in fields)
    month_first = any(int(m[3]) > 12 for m in fields)
    if day_first and month_first:
        raise InputError(
            f"{table.origin}: column {name!r} mixes day-first and month-first dates. Use YYYY-MM-DD."
        )
    return day_first if day_first or month_first else None


def read_dates(table: Table, name: str, day_first: bool | None = None) -> Reading:
    """Read a column as days since 1970 in UTC. `day_first` settles what its cells leave open."""
    column = table.frame[name]
    if pd.api.types.is_datetime64_any_dtype(column):
        return Reading(_days(pd.to_datetime(column, utc=True)), np.zeros(len(column), bool))
    codes, cells = table.distinct(name)
    numeric = cells.map(lambda cell: bool(_DAY_AND_MONTH.fullmatch(cell))).to_numpy(bool)
    order = next((o for o in (shown_order(table, name), table.day_first, day_first) if o is not None), None)
    if numeric.any() and order is None:
        row = int(numeric[codes].argmax())
        raise InputError(
            f"{table.place(name, row)}: in {cells[codes[row]]!r} the day could be first or second. "
            "Say which with --set data.day_first=true or --set data.day_first=false."
        )
    values = np.full(len(cells), np.nan)
    for chosen, dayfirst in [(numeric, bool(order)), (_is_date(cells) & ~numeric, False)]:
        text = cells[chosen].str.upper()
        values[chosen] = _days(
            pd.to_datetime(text, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")
        )
    return Reading(values[codes], (np.isnan(values) & ~cells.isin(MISSING).to_numpy())[codes])


def _is_date(cells: pd.Series) -> np.ndarray:
    return np.array([bool(_UNAMBIGUOUS.fullmatch(c) or _DAY_AND_MONTH.fullmatch(c)) for c in cells], bool)


def _days(moments: pd.Series) -> np.ndarray:
    seconds = (moments.dt.as_unit("s") - _EPOCH.as_unit("s")).dt.total_seconds()
    return seconds.to_numpy(dtype=np.float64, na_value=np.nan) / 86_400
