"""A table's timestamps, with their jitter and their gaps, and the even samples that they lead to."""

import re
from collections.abc import Iterator

import numpy as np

from ant_nas.data.signals.recordings import Recording, resampled
from ant_nas.data.signals.windowing import Clock
from ant_nas.data.tables.dates import looks_like_dates, read_dates
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table, fold
from ant_nas.data.tables.times import DAY, read_seconds, time_kind

MAX_MISSED = 3
"""So many samples in a row may be missing, and are interpolated. More are a gap."""

_UNITS = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "us|μs|usecs?|micros|microseconds?": 1e-6,
    "ns|nanos|nanoseconds?": 1e-9,
}
_WORDS = "t|times?|time ?stamps?|ts|date ?time|elapsed|epoch|clock|uptime"
_CLOCK_NAME = re.compile(rf"(?:(?:.* )?(?:{_WORDS})(?: in)?)? ?(?:{'|'.join(_UNITS)})?(?: elapsed)?")
_EPOCH_SECONDS = (9e8, 3e9)
"""Seconds since 1970 lie here, from 1998 to 2065."""
_N_PROBED = 2_000
"""So many rows show whether a column counts."""
_RISING = 0.9
"""A clock does not go back in this share of its steps. It may start again with each recording."""
_SAME_RATE = 0.02
"""Cheap oscillators are off by this share, which a device would not correct either."""
_STEADY = 0.5
"""Samples whose steps are all within this share of the usual one are taken as they are."""
_COARSE = 0.25
"""With this share of repeated timestamps, the clock ticks more slowly than the samples come."""
_COARSE_GAP = 2.5
"""Such a clock has a gap where it skips more than one tick."""


def find_clock(table: Table, names: list[str]) -> str | None:
    """Return the column that says when: one that is named so and never falls far, or one of dates."""
    top = table.head(_N_PROBED)
    named = [name for name in names if _CLOCK_NAME.fullmatch(_words(name))]
    written = [name for name in names if looks_like_dates(top, name) or time_kind(top, name)]
    found = {name: read_times(top, name) for name in [*named, *written]}
    ticking = [name for name, times in found.items() if _ticks(times)]
    # Beside a column of days there may be one of milliseconds.
    return max(ticking, key=lambda name: len(np.unique(found[name])), default=None)


def counts_rows(table: Table, name: str) -> bool:
    """Tell whether a column rises from row to row by about one step, as no sensor's reading does for long."""
    steps = np.diff(read_numbers(table.head(_N_PROBED), name).values)
    usual = np.median(steps) if len(steps) else 0
    return bool(usual > 0 and np.mean(np.abs(steps - usual) < _STEADY * usual) > _RISING)


def read_times(table: Table, name: str) -> np.ndarray:
    """Read dates and times of day as seconds, and numbers as they are. What cannot be read is NaN."""
    top = table.head(_N_PROBED)
    if looks_like_dates(top, name):
        return DAY * read_dates(table, name, unit="us").values
    if kind := time_kind(top, name):
        return read_seconds(table, name, is_clock=kind == "clock").values
    return read_numbers(table, name).values


def has_dates(table: Table, name: str) -> bool:
    return looks_like_dates(table.head(_N_PROBED), name)


def stretches(times: np.ndarray) -> Iterator[slice]:
    """Cut one recording's times at each gap, and where the clock starts again."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    tick = np.median(forward) if len(forward) else np.inf
    longest = _COARSE_GAP if _is_coarse(steps) else MAX_MISSED + 1 + _STEADY
    cuts = np.flatnonzero((steps > longest * tick) | (steps < -tick)) + 1
    return map(slice, [0, *cuts], [*cuts, len(times)])


def own_period(times: np.ndarray) -> float:
    """Return the time between the samples of a stretch, whatever was missed or rounded."""
    steps = np.diff(times)
    if _is_coarse(steps):
        ticks = np.flatnonzero(steps > 0)
        span = times[ticks[-1]] - times[ticks[0]] if len(ticks) else 0.0
        return float(span / (ticks[-1] - ticks[0])) if span else 0.0
    # Jitter lengthens one step by what it takes from the next, so it hardly moves the sum of several.
    reach = min(len(steps), MAX_MISSED + 1)
    usual = np.median(times[reach:] - times[:-reach]) / reach
    if np.mean(np.abs(steps - np.median(steps)) < _SAME_RATE * np.median(steps)) > _STEADY:
        usual = np.median(steps)  # There is no jitter, so this is right however many samples are missed.
    kept = steps[steps < 2 * (1 - _SAME_RATE) * usual]
    return float(kept.mean() if len(kept) else usual)


def fit_clock(table: Table, name: str, period: float, rate: float | None) -> tuple[Clock, float | None]:
    """Return the clock and the rate, given the data's own `period` and any `rate` that the user wants."""
    unit = _seconds_a_unit(table, name, period, rate)
    if unit is None:
        return Clock(column=name, period=period), None
    rate = rate or float(f"{1 / (period * unit):.3g}")
    return Clock(column=name, period=1 / (rate * unit)), rate


def evenly(samples: np.ndarray, rows: np.ndarray, times: np.ndarray, period: float) -> Recording:
    """Return a stretch with one sample each `period`."""
    own = own_period(times) if len(times) > 1 else 0.0
    if own <= 0:
        return Recording(samples, rows, times[0], period)
    steps = np.diff(times)
    if not _is_coarse(steps) and np.abs(steps - own).max() > _STEADY * own:
        times = np.maximum.accumulate(times)
        grid = np.arange(times[0], times[-1] + own / 2, own)
        samples = np.stack([np.interp(grid, times, channel) for channel in samples.T], 1, dtype=np.float32)
        rows = rows[np.interp(grid, times, np.arange(len(rows))).round().astype(int)]
    if abs(own / period - 1) <= _SAME_RATE:
        return Recording(samples, rows, times[0], own)
    samples = resampled(samples, own / period)
    nearest = (np.arange(len(samples)) * period / own).round().astype(int).clip(max=len(rows) - 1)
    return Recording(samples, rows[nearest], times[0], period)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def _ticks(times: np.ndarray) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    return bool((steps > 0).any() and np.mean(steps[steps != 0] > 0) > _RISING)


def _is_coarse(steps: np.ndarray) -> bool:
    return bool(len(steps) and np.mean(steps == 0) > _COARSE)


def _seconds_a_unit(table: Table, name: str, period: float, rate: float | None) -> float | None:
    top = table.head(_N_PROBED)
    if looks_like_dates(top, name) or time_kind(top, name):
        return 1.0
    for pattern, seconds in _UNITS.items():
        if re.search(rf"(^| )({pattern})( |$)", _words(name)):
            return seconds
    first = np.nanmedian(read_numbers(top, name).values)
    for seconds in _UNITS.values():
        if _EPOCH_SECONDS[0] < first * seconds < _EPOCH_SECONDS[1] and rate is None:
            return seconds
    if rate is None:
        return 1.0 if period < 1 - _SAME_RATE else None  # A step of 20 may be milliseconds, or anything.
    if period == 1 and (read_numbers(top, name).values % 1 == 0).all():
        return 1 / rate  # It counts the samples.
    return min(_UNITS.values(), key=lambda seconds: abs(np.log(period * seconds * rate)))
