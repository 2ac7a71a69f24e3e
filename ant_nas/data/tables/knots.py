"""Where a readable tree may cut or bend a column, and the values of the terms that result.

Each knot is a value that a person would write.
"""

import math
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.times import DAY
from ant_nas.model.terms import Form, Term

MAX_DIGITS = 6
"""Any decimal of so many digits comes back whole from a float32."""
_CLOCK_STEPS = (3_600, 1_800, 600, 60, 10, 1)
"""In seconds."""
_HOURS_THAT_FLOAT32_HOLDS = 3
"""An eighth of a day is exact in a count of days since 1970, and an hour is not."""


def knots_of(column: Column, values: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` rising knots, with about as many of a column's `values` between any two."""
    levels = np.unique(values)
    if len(levels) > most + 1:
        levels = np.unique(np.quantile(values, (np.arange(most + 1) + 0.5) / (most + 1), method="nearest"))
    found = (roundest(column, low, high) for low, high in pairwise(levels))
    return np.array([knot for knot in found if knot is not None], np.float32)


def typical_of(column: Column, values: np.ndarray) -> float:
    """Return a round value near the median."""
    if not len(values):
        return 0.0
    low, high = np.quantile(values, [0.45, 0.55], method="nearest")
    found = roundest(column, low, np.nextafter(high, np.float32(np.inf)))
    if found is None:  # Many cells are the same, and have more digits than a person would write.
        *_, (found, _) = _written(column, float(low))
    return found


def roundest(column: Column, low: float, high: float) -> float | None:
    """Return the plainest value from `low` up to but without `high`, if any can be written."""
    if column.kind == "number" and not column.origin and low <= 0 < high:
        return 0.0
    for neighbours in _written(column, (float(low) + float(high)) / 2):
        for value in neighbours:
            if low <= np.float32(value) < high:
                return value
    return None


def _written(column: Column, value: float) -> Iterator[list[float]]:
    """Yield the neighbours of a value, the nearer first, on ever finer grids."""
    pairs = _calendar_neighbours(column, value) if column.kind == "date" else ()
    for pair in chain(pairs, (_multiples_around(value, step) for step in _steps(column, value))):
        yield sorted(pair, key=lambda each: abs(each - value))


def _calendar_neighbours(column: Column, value: float) -> Iterator[tuple[float, float]]:
    assert column.kind == "date"
    day = np.datetime64(math.floor(value + column.origin), "D")
    for unit in ("Y", "M"):
        start = day.astype(f"datetime64[{unit}]")
        before, after = (
            each.astype("datetime64[D]").astype(int) - column.origin for each in (start, start + 1)
        )
        yield float(before), float(after)


def _steps(column: Column, value: float) -> list[float]:
    if column.kind == "time":
        return list(_CLOCK_STEPS)
    if column.kind == "date":
        finer = [seconds / DAY for seconds in _CLOCK_STEPS] if column.origin else []
        return [1, _HOURS_THAT_FLOAT32_HOLDS / 24, *finer]
    leading = math.floor(math.log10(abs(value))) if value else 0
    decades = [10.0**exponent for exponent in range(leading + 1, leading - MAX_DIGITS, -1)]
    return [decades[0], *(step for decade in decades[1:] for step in (5 * decade, decade))]


def _multiples_around(value: float, step: float) -> tuple[float, float]:
    below = math.floor(value / step)
    return below * step, (below + 1) * step


def evaluate_term(term: Term, inputs: np.ndarray) -> np.ndarray:
    """Return a term's values [N] for float32 inputs [N, F]."""
    x: np.ndarray = np.add.reduce([inputs[:, feature] for feature in term.features], dtype=np.float64)
    distance = term.sign * (x - np.float32(term.knot))
    if term.form == Form.STEP:
        return (distance > 0).astype(np.float64)
    return np.maximum(distance, 0) if term.form == Form.HINGE else distance
