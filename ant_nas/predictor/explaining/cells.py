"""From a table's encoded features back to words about the user's own columns, in their units."""

from functools import lru_cache

import numpy as np

from ant_nas.data.tables.columns import CategoryColumn, Column
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.times import DAY

_USUAL_DIGITS = 4
_ALL_DIGITS = 15
"""So many digits of a float64 are free of rounding error."""


def plain_features(encoding: TableEncoding) -> dict[int, tuple[Column, int]]:
    """The column of each feature, and its position in it. The sines and cosines of cycles are left out."""
    return {
        features.start + n: (column, n)
        for column, features in zip(encoding.columns, encoding.column_slices().values(), strict=True)
        for n in range(1 if column.kind in ("date", "time") else len(column.features))
    }


def is_flag(column: Column, position: int) -> bool:
    """Whether a plain feature is 1 for a category, a missing cell or a yes, and otherwise 0."""
    return column.kind == "category" or position > 0 or (column.kind == "number" and bool(column.is_boolean))


def state_text(column: Column, position: int) -> str:
    """Name the category that a flag stands for. A missing cell has no name."""
    return _as_written(column)[position] if column.kind == "category" else ""


def flag_text(column: Column, position: int, *, is_set: bool = True) -> str:
    """Such as "colour is not red", "age is missing" or "smokes is no"."""
    if column.kind == "number" and not position:
        return f"{column.name} is {value_text(column, is_set)}"
    return f"{column.name} {'is' if is_set else 'is not'} {state_text(column, position) or 'missing'}"


def number_text(value: float, digits: int = _USUAL_DIGITS) -> str:
    """To so many significant digits, and whole if it has more. Years get no separator."""
    if not 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:{',' if abs(value) >= 10_000 else ''}.{digits}g}"
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"


def value_text(column: Column, value: float, digits: int = _USUAL_DIGITS) -> str:
    """The first feature of a number, a date or a time, as the user would write it."""
    if column.kind == "number" and column.words and value in (0, 1):
        return column.words[int(value)]
    if column.kind != "category" and column.origin:
        # The digits that tell such numbers apart are those after the origin's.
        value = column.origin + (value if value % 1 == 0 else float(f"{value:.{digits}g}"))
        if column.kind == "number" and not column.per_cent:
            # These are mostly stamps, such as 20240304, which nobody writes with separators.
            return f"{value:.{_ALL_DIGITS}g} {column.unit}".rstrip()
        digits = _ALL_DIGITS
    if column.kind == "date" and column.origin:
        return str(np.datetime64(round(value * DAY * 1000), "ms")).removesuffix(".000").replace("T", " ")
    if column.kind == "date":
        return str(np.datetime64(round(value * DAY / 60), "m")).removesuffix("T00:00").replace("T", " ")
    if column.kind == "time":
        minutes, seconds = divmod(round(abs(value)), 60)
        return f"{'-' if value < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if column.kind == "number" and column.per_cent:
        return f"{number_text(100 * value, digits)}%"
    unit = column.unit if column.kind == "number" else ""
    return f"{number_text(value, digits)} {unit}".rstrip()


def cell_text(column: Column, features: np.ndarray) -> str:
    """One cell, from its column's features: "age is 42"."""
    return f"{column.name} is {cell_value(column, features)}"


def cell_value(column: Column, features: np.ndarray) -> str:
    if column.kind == "category":
        return (state_text(column, int(features.argmax())) or "missing") if features.any() else "rare or new"
    value = float(features[0])
    if np.isnan(value):
        return "missing"
    is_rounded = column.kind == "date" and not value.is_integer()  # float32 holds days only so well
    return f"{'about ' if is_rounded else ''}{value_text(column, value, digits=6)}"


@lru_cache(maxsize=256)
def _as_written(column: CategoryColumn) -> list[str]:
    """The categories in the training file's spelling, since the encoding holds them folded."""
    spellings = {column.code(text): text for text in reversed(column.spellings)}
    return [category and spellings.get(n, category) for n, category in enumerate(column.categories)]
