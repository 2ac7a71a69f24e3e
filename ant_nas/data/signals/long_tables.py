"""A table with a row for each sample: which columns are channels, and where each recording ends."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, listing
from ant_nas.data.examples import GIVEN_GROUPS, Examples
from ant_nas.data.flattery.identities import is_named_like_an_owner
from ant_nas.data.settings import DataSettings
from ant_nas.data.signals import clocks
from ant_nas.data.signals.recordings import SIGNALS, Recorded
from ant_nas.data.signals.windowing import Sampling
from ant_nas.data.tables.inference import ID_NAME
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table, fold

log = logging.getLogger(__name__)

MAX_CHANNELS = 128
"""A dense EEG cap has so many. A wider table most likely has a window in each row."""

_RECORDING_NAME = re.compile(
    r"(trial|take|run|rep|repetition|experiment|exp|file|clip|series|segment)([\W_]?(no|name))?"
)
_MOSTLY = 0.9
"""A column is a channel if this share of its filled cells are numbers."""


@dataclass(frozen=True)
class JoinedTables:
    """The tables of several files, one below the other."""

    kind: ClassVar[str] = SIGNALS

    table: Table
    files: list[str]
    """Each row has the name of its file here."""

    def __len__(self) -> int:
        return len(self.table)


def table_of(examples: Examples) -> Table:
    inputs = examples.inputs
    table = inputs.table if isinstance(inputs, JoinedTables) else inputs
    assert isinstance(table, Table)
    return table


def may_hold_samples(table: Table, name: str) -> bool:
    return not _names_recordings(table, name) and read_numbers(table, name).share_read >= _MOSTLY


def fit_sampling(examples: Examples, settings: DataSettings, group: str | None) -> Sampling:
    """Tell a table's channels from its other columns, of which `group` may be one."""
    table = table_of(examples)
    ignored = {table.require(name, "data.ignore") for name in settings.ignore}
    kept = {table.require(name, "data.keep") for name in settings.keep}
    names = [name for name in table.names if name not in ignored | kept]
    clock = clocks.find_clock(table, names)
    counters = [name for name in names if name == clock or clocks.counts_rows(table, name)]
    grouping = table.find(group) if group else None
    boundaries = [name for name in names if name not in counters and _names_recordings(table, name)]
    boundaries += [grouping] if grouping and grouping not in boundaries else []
    runs = _runs(examples, boundaries, is_timed=clock is not None)

    unused = dict.fromkeys(counters, "it counts the time") | dict.fromkeys(boundaries, "it names recordings")
    for name in names:
        if name not in unused and (reason := _why_no_channel(examples, name, runs)):
            unused[name] = reason
    channels = [name for name in table.names if name not in ignored and name not in unused]
    left_out = listing((f"{name!r} ({reason})" for name, reason in unused.items()), 8)
    if not channels:
        raise InputError(f"{table.origin} has no column of samples. These are none: {left_out}.")
    if len(channels) > MAX_CHANNELS:
        raise InputError(
            f"{table.origin} has {len(channels):,} columns of numbers, and the limit is {MAX_CHANNELS} "
            f"channels. If each row is a whole window, give --window {len(channels)}."
        )
    log.info(f"The channels are {listing(channels, 12)}." + (f" No channels: {left_out}." if unused else ""))

    sampling = Sampling(
        n_channels=len(channels), channels=tuple(channels), boundaries=tuple(boundaries), rate=settings.rate
    )
    if clock is None:
        return sampling
    times = clocks.read_times(table, clock)
    pieces = [times[rows] for rows in _stretches(runs, ~np.isnan(times), times) if len(rows) > 1]
    periods = np.array([clocks.own_period(piece) for piece in pieces])
    if not periods.any():
        raise InputError(f"{table.origin}: within a recording, the times in {clock!r} never advance.")
    of_samples = np.repeat(periods, list(map(len, pieces)))
    usual = np.quantile(of_samples[of_samples > 0], 0.5, method="nearest")
    fitted, rate = clocks.fit_clock(table, clock, float(usual), settings.rate)
    return sampling.model_copy(update={"clock": fitted, "rate": rate})


def recordings_in(examples: Examples, sampling: Sampling) -> Recorded:
    table = table_of(examples)
    channels = _channels_in(table, sampling)
    values = np.empty((len(table), len(channels)), np.float32)
    with np.errstate(over="ignore"):  # What float32 cannot hold counts as missing.
        for n, name in enumerate(channels):
            values[:, n] = read_numbers(table, name).checked(table, name, "a number")
    clock = table.find(sampling.clock.column) if sampling.clock else None
    boundaries = [found for name in sampling.boundaries if (found := table.find(name))]
    runs = _runs(examples, boundaries, is_timed=clock is not None)
    if not np.isfinite(values).all():
        for rows in runs:
            values[rows] = _with_short_holes_filled(values[rows])

    period = 1 / sampling.rate if sampling.rate else 1.0
    times: np.ndarray = np.empty(len(table))
    if clock and sampling.clock:
        period = sampling.clock.period
        times = clocks.read_times(table, clock)
    elif examples.inputs.files is None:
        times = period * np.arange(len(table))
    else:
        for rows in runs:
            times[rows] = period * np.arange(len(rows))
    is_whole = np.isfinite(values).all(1) & ~np.isnan(times)
    if not is_whole.any():
        raise InputError(
            f"{table.origin} has no row with a number in each of {listing(map(repr, channels))}."
        )
    pieces = sorted(_stretches(runs, is_whole, times), key=lambda rows: rows[0])
    recordings = [clocks.evenly(values[rows], rows, times[rows], period) for rows in pieces]

    others = table.select([name for name in table.names if name not in channels])
    if examples.annotations is not None:
        beside = examples.annotations.frame.set_axis(others.frame.index)
        others = replace(others, frame=others.frame.assign(**dict(beside.items())))
    dated = bool(clock and clocks.has_dates(table, clock))
    return Recorded(recordings, sampling, replace(examples, annotations=others), dated)


def _names_recordings(table: Table, name: str) -> bool:
    if not (is_named_like_an_owner(name) or ID_NAME.search(name) or _RECORDING_NAME.fullmatch(fold(name))):
        return False
    # A column that is called `sensor` may as well hold one's readings.
    column = table.frame[name]
    return not (column.dtype.kind == "f" and (column.dropna() % 1).any())


def _why_no_channel(examples: Examples, name: str, runs: list[np.ndarray]) -> str | None:
    values = (reading := read_numbers(table_of(examples), name)).values
    if reading.share_read < _MOSTLY:
        return "it holds no numbers"
    filled = pd.Series(values).ffill().bfill().to_numpy()
    order = np.concatenate(runs)
    moves = np.diff(filled[order]) != 0
    moves[np.cumsum([len(rows) for rows in runs[:-1]], dtype=int) - 1] = False
    if not moves.any():
        return "it never changes within a recording"
    if (targets := examples.targets) is not None:
        relabels = np.diff(targets.factorize(targets.names[0])[0][order].astype(int)) != 0
        # A quantity changes in every row, and so changes along with every channel.
        if relabels.mean() < 1 - _MOSTLY and not (moves & ~relabels).any():
            return "it changes only with the target"
    return None


def _channels_in(table: Table, sampling: Sampling) -> list[str]:
    if sampling.channels and table.named:
        return [table.require(name, "a channel") for name in sampling.channels]
    if sampling.channels and all(name in table.names for name in sampling.channels):
        return list(sampling.channels)
    if len(table.names) != sampling.n_channels:
        raise InputError(
            f"{table.origin} has {len(table.names):,} columns, and the model takes {sampling.n_channels} "
            "channels by their position. Give just those."
        )
    return table.names


def _runs(examples: Examples, boundaries: list[str], *, is_timed: bool) -> list[np.ndarray]:
    """Return the rows of each file, group and recording."""
    table = table_of(examples)
    keys = [table.factorize(name)[0] for name in boundaries]
    if examples.inputs.files is not None:
        keys.append(pd.factorize(np.array(examples.inputs.files, object))[0])
    if examples.annotations is not None and examples.annotations.find(GIVEN_GROUPS):
        keys.append(examples.annotations.factorize(GIVEN_GROUPS)[0])
    if not keys:
        return [np.arange(len(table))]
    # One logger may take turns between several devices. Only a clock can tell that from a new recording.
    order = np.lexsort(keys) if is_timed else np.arange(len(table))
    changes = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def _stretches(runs: list[np.ndarray], is_whole: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
    for run in runs:
        if len(rows := run[is_whole[run]]):
            yield from (rows[stretch] for stretch in clocks.stretches(times[rows]))


def _with_short_holes_filled(values: np.ndarray) -> np.ndarray:
    """Sensors with different rates share a table by leaving cells empty. Longer holes stay, and are gaps."""
    positions = np.arange(len(values))
    for channel in values.T:
        if len(known := np.flatnonzero(np.isfinite(channel))) > 1:
            after = np.searchsorted(known, positions).clip(1, len(known) - 1)
            is_inside = (positions > known[0]) & (positions < known[-1])
            holes = is_inside & (known[after] - known[after - 1] <= clocks.MAX_MISSED + 1)
            channel[holes] = np.interp(positions[holes], known, channel[known])
    return values
