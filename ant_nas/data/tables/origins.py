"""Origins for numbers that are too far from 0 for float32 to tell them apart, such as Unix times."""

import math

import numpy as np

from ant_nas.data.tables.times import DAY

_MAX_ERROR = 1e-3
"""In standard deviations. Rounding that moves no value further is far below the error of any model."""
_FAR = 100
"""In standard deviations. Nearer to 0 than this, an origin would win under 7 bits, as for sums of money."""
_MAX_ERROR_OF_THE_HOUR = 0.05
"""In standard deviations of the time of day. Today's dates are rounded by up to 84 seconds, so this is
passed by times that keep within about an hour and a half of each day."""
_MAX_VALUES = 20_000
"""An even sample of this size gives a spread to about 1%."""


def origin_for(values: np.ndarray) -> float:
    """Return a round number to subtract before the values become float32, or 0 if they need none."""
    values = values[~np.isnan(values)]
    values = values[:: max(1, len(values) // _MAX_VALUES)]
    if not len(values):
        return 0.0
    # One wild cell must neither call for an origin nor hide the need for one.
    ends = [math.ceil(0.01 * (len(values) - 1)), math.floor(0.99 * (len(values) - 1))]
    low, high = np.partition(values, ends)[ends]
    if low <= 0 <= high or max(-low, high) > np.finfo(np.float32).max:
        return 0.0
    tamed = values.clip(low, high)
    spread = float(tamed.std())
    if low >= high or not spread or abs(tamed.mean()) < _FAR * spread:
        return 0.0
    error = np.abs(tamed.astype(np.float32) - tamed).max()
    # Whole numbers such as 20240315 name things, so neighbours must differ however wide the spread is.
    are_whole = (tamed == tamed.round()).all()
    return (
        _round_near(float(tamed.mean()), spread) if error > (0 if are_whole else _MAX_ERROR * spread) else 0.0
    )


def origin_for_days(days: np.ndarray) -> float:
    """Return the origin of days since 1970, which also need one if rounding would blur the time of day."""
    if origin := origin_for(days):
        return origin
    spread = np.exp(2j * np.pi * (days % 1)).std() / (2 * np.pi)
    error = np.abs(days.astype(np.float32) - days).max()
    is_blurred = spread > 1 / DAY and error > _MAX_ERROR_OF_THE_HOUR * spread
    return float(np.median(days).round()) if is_blurred else 0.0


def origin_for_normal(center: float, spread: float) -> float:
    """Return the origin for values of which only the mean and the standard deviation are known."""
    error = abs(float(np.spacing(np.float32(center)))) / 2
    return _round_near(center, spread) if error > _MAX_ERROR * spread else 0.0


def _round_near(center: float, spread: float) -> float:
    """Return a number within `spread` of `center` that has few digits, since people will read it."""
    return round(center, -math.floor(math.log10(spread)))
