"""Reading times of day and durations, as seconds."""

import re
from typing import Literal

import numpy as np
import pandas as pd

from ant_nas.data.tables.numbers import MISSING, Reading
from ant_nas.data.tables.table import Table

DAY = 86_400
_CLOCK = re.compile(r"(\d{1,4})([:.])([0-5]\d)(?:\2([0-5]\d))?(?:(?<=\d)[.,](\d+))? ?(?:([ap])\.?m\.?)?")
_UNITS = r"(?:w|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?|ms)"
_SPAN = re.compile(
    rf"p(?=[t\d])[\d.dthms]+[dhms]|-?\d+ days?,? \+?\d\d?:\d\d:[\d.]+|(?:\d+(?:\.\d+)? ?{_UNITS},? ?)+"
)


def time_kind(table: Table, name: str) -> Literal["clock", "duration"] | None:
    """A column of one unit, such as "90 min", is left to be read as numbers."""
    if pd.api.types.is_timedelta64_dtype(table.frame[name]):
        return "duration"
    codes, cells = table.distinct(name)
    filled = ~cells.isin(MISSING).to_numpy()
    clocks = [_clock_fields(cell) for cell in cells]
    is_span = np.array([bool(_SPAN.fullmatch(cell)) for cell in cells], bool)
    is_time = is_span | np.array([fields is not None for fields in clocks], bool)
    if not filled.any() or is_time[codes][filled[codes]].mean() < 0.95:
        return None
    if is_span.any():
        forms = {re.sub(r"[\d. ]+", "", cell) for cell in cells[is_time]}
        return (
            "duration" if len(forms) > 1 or not cells[is_time].str.fullmatch(r"[\d. ]+[a-z]+").all() else None
        )
    return "clock" if all(int(fields[1]) <= 24 for fields in clocks if fields) else "duration"


def read_seconds(table: Table, name: str, *, is_clock: bool) -> Reading:
    """12:30 is half past twelve on a clock, and otherwise twelve and a half minutes."""
    column = table.frame[name]
    if pd.api.types.is_timedelta64_dtype(column):
        seconds = column.dt.total_seconds().to_numpy(dtype=np.float64, na_value=np.nan)
        return Reading(seconds, np.zeros(len(column), bool))
    codes, cells = table.distinct(name)
    seconds = np.array([_seconds(cell, is_clock) for cell in cells], np.float64)
    return Reading(seconds[codes], (np.isnan(seconds) & ~cells.isin(MISSING).to_numpy())[codes])


def _clock_fields(cell: str) -> re.Match[str] | None:
    """18.30 alone is a number, so dots need seconds or am and pm."""
    fields = _CLOCK.fullmatch(cell)
    return fields if fields and (fields[2] == ":" or fields[4] or fields[6]) else None


def _seconds(cell: str, is_clock: bool) -> float:
    if fields := _clock_fields(cell):
        first, _, second, third, fraction, half = fields.groups()
        rest = float(f"0.{fraction or 0}")
        if not (third or half or is_clock):
            return 60 * int(first) + int(second) + rest
        hours = int(first) % 12 + 12 * (half == "p") if half else int(first)
        return 3600 * hours + 60 * int(second) + int(third or 0) + rest
    if not _SPAN.fullmatch(cell):
        return np.nan
    text = (
        cell.upper()
        if cell[0] == "p"
        else re.sub(r"(?<=[\d ])(w(eeks?)?|d)\b", lambda m: m[0][0].upper(), cell)
    )
    return pd.to_timedelta(
        re.sub(r"\b(hr|min|sec)s\b", r"\1", re.sub(r"(\d)([a-z])", r"\1 \2", text)), errors="coerce"
    ).total_seconds()
