"""The arithmetic at both ends of an export, which keeps its contract. Every format takes its numbers here."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ant_nas.data.encoding import Encoding
from ant_nas.data.tables.columns import DateColumn, TimeColumn
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.targets import Quantities
from ant_nas.model.lowered.front_end import FrontEnd, as_floats
from ant_nas.model.lowered.operations import Standardise


def front_end_of(encoding: Encoding, *, exact: bool) -> FrontEnd:
    """Return the front end for encoded features. Unless they are `exact`, it first subtracts the origins."""
    front_end = encoding.graph_front_end()
    if exact or not isinstance(encoding, TableEncoding):
        return front_end
    ones = as_floats([1.0] * len(encoding.features))
    parts = zip(*map(in_two_floats, encoding.origins), strict=True)
    shifts = [Standardise(as_floats(part), ones) for part in parts if any(part)]
    return FrontEnd(front_end.in_shape, [*shifts, *front_end.operations])


def in_two_floats(origin: float) -> tuple[float, float]:
    """Return two floats to subtract in turn. One alone would be as far off as the numbers that need it."""
    high = float(np.float32(origin))
    return high, float(np.float32(origin - high))


@dataclass(frozen=True)
class Cycles:
    """The angle of each cycle of a date or a time x is rate × fmod(x - anchor, period) + phase.

    The anchor is near the training values, since a float's error in the period adds up with each turn.
    """

    anchor: float
    periods: list[float]
    rates: list[float]
    phases: list[float]

    @classmethod
    def of(cls, column: DateColumn | TimeColumn, center: float) -> Self:
        """Both x and its `center` are counted from the column's origin."""
        anchor = float(np.float32(round(center)))
        rates = [math.tau / period for period in column.periods]
        phases = [math.tau * ((column.origin + anchor) / period % 1) for period in column.periods]
        return cls(anchor, column.periods, rates, phases)


@dataclass(frozen=True)
class Decoding:
    """An answer is mean × scale + center; with a knee, knee × sinh of that; and at least the floor."""

    scale: np.ndarray
    center: np.ndarray
    knee: float | None
    floor: np.ndarray | None

    @classmethod
    def of(cls, targets: Quantities, *, exact: bool) -> Self:
        origins = np.array(targets.origins) if exact else 0.0
        # C has no infinite literal, and under -ffast-math no infinity at all.
        floor = np.maximum(np.subtract(targets.least_answers, origins), np.finfo(np.float32).min)
        return cls(
            scale=np.array(targets.scale, np.float32),
            center=np.subtract(targets.center, origins).astype(np.float32),
            knee=targets.compression.knee if targets.compression else None,
            floor=floor.astype(np.float32) if any(targets.floors) else None,
        )
