"""What hides among a column's numbers: a unit after each, or a code that stands for no value."""

import re
from collections import Counter

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.data.tables.numbers import MISSING
from ant_nas.data.tables.table import Table

_QUANTITY = re.compile(r"[-+]?\d[\d.,]* ?((?:[^\W\d_]|°)(?:[^\W\d_]|[/.°]){0,11}[23]?)")
_MEASURES = re.compile(r"[kmcμ]?[gml]|lbs?|oz|ft|in|mi|[kmgt]i?b|[kmg]hz|°[cf]|(day|week|month|year)s?")
_MAX_LEVELS = 20
_CODE = re.compile(r"-(9{2,}|9+\.9+)(\.9+)?|9{3,}(\.9+)?|-32768|-100+")


def shared_unit(table: Table, name: str) -> str:
    """The unit that ends a column's numbers. Many numbers in units that differ are refused."""
    codes, cells = table.distinct(name)
    units = [found[1] if (found := _QUANTITY.fullmatch(cell)) else "" for cell in cells]
    counts = Counter(filter(None, units))
    if counts.total() < max(2, 0.5 * (~cells.isin(MISSING)).sum()):
        return ""
    ((usual, _),) = counts.most_common(1)
    if len(counts) == 1:
        return usual
    if counts.total() > _MAX_LEVELS and all(map(_MEASURES.fullmatch, counts)):
        row = int(np.array([unit not in ("", usual) for unit in units])[codes].argmax())
        raise InputError(
            f"{table.place(name, row)}: {cells[codes[row]]!r} is not in {usual}, as most of the column is. "
            f"Convert it to one unit, or name it in data.ignore or data.categorical."
        )
    return ""


def sentinels(values: np.ndarray) -> tuple[float, ...]:
    """Such as -999 or 9999, where it is repeated and lies far outside all the other values."""
    found = []
    for extreme in {np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)}:
        if not _CODE.fullmatch(f"{extreme:.12g}"):
            continue
        is_code = values == extreme
        others = values[~is_code & ~np.isnan(values)]
        if is_code.sum() < 2 or len(np.unique(others)) < 3:
            continue
        low, high = others.min(), others.max()
        if max(low - extreme, extreme - high) > high - low or extreme < 0 <= low:
            found.append(float(extreme))
    return tuple(sorted(found))
