"""Turning whatever a reader gave for signals into windows."""

import logging
from dataclasses import replace

import numpy as np

from ant_nas.common.errors import InputError, listing
from ant_nas.data.examples import Examples, Source
from ant_nas.data.readers import recording_files
from ant_nas.data.readers.limits import check_memory
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.recording_files import RecordingFiles
from ant_nas.data.settings import DataSettings
from ant_nas.data.signals import arrays, long_tables
from ant_nas.data.signals.arrays import SignalArray
from ant_nas.data.signals.background import with_background
from ant_nas.data.signals.cutting import cut
from ant_nas.data.signals.lengths import in_samples
from ant_nas.data.signals.long_tables import JoinedTables, table_of
from ant_nas.data.signals.recordings import SIGNALS, Recorded, Windows
from ant_nas.data.signals.windowing import Windowing
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

_LEAST_ROW_WINDOW = 16
"""A table with fewer columns has a channel in each, even if the window happens to be as long."""


def as_windows(source: Source, options: ReadOptions) -> Source:
    """Cut every part as the first is cut. Data of another kind is left as it is."""
    first = source.part("train").inputs
    if first.kind != SIGNALS and not (options.kind == SIGNALS and isinstance(first, Table)):
        return source
    if options.kind not in (None, SIGNALS):  # The caller says what it wanted instead.
        return source
    if options.windowing and options.only is None:
        _refuse_other_windows(options.windowing, options.settings)
    parts = {}
    for name in ("train", "validation", "test"):
        examples = getattr(source, name)
        parts[name] = None if examples is None else _windows_of(examples, options)
        if (part := parts[name]) is not None and isinstance(part.inputs, Windows):
            options = replace(options, windowing=part.inputs.windowing)
    return Source(**parts)


def _refuse_other_windows(known: Windowing, settings: DataSettings) -> None:
    """A model that goes on learning keeps its windows, since its weights depend on them."""
    lengths = {"--window": (settings.window, known.window), "--hop": (settings.hop, known.hop)}
    others = [
        flag for flag, (given, own) in lengths.items() if given and in_samples(given, known.rate, flag) != own
    ]
    others += ["--rate"] if settings.rate not in (None, known.rate) else []
    if others:
        raise InputError(f"The saved model takes {known}. Leave {listing(others)} out.")


def _windows_of(examples: Examples, options: ReadOptions) -> Examples:
    settings = options.settings
    recorded = _recordings_in(examples, options)
    lengths = list(map(len, recorded.recordings))
    windowing = options.windowing
    if windowing is None:
        if isinstance(recorded.examples.inputs, SignalArray) and settings.window is None and len(lengths) > 1:
            settings = settings.model_copy(update={"window": lengths[0]})
        windowing = Windowing.choose(recorded.sampling, lengths, settings, examples.origin)
        log.info(f"{examples.origin} is cut into {windowing}.")
    if not windowing.longest_clip:
        n_values = sum(lengths) / windowing.hop * windowing.window * windowing.n_channels
        n_bytes = n_values * recorded.recordings[0].samples.itemsize
        check_memory(examples.origin, "its windows, which a longer --hop would make fewer,", n_bytes)
    windows = cut(recorded, windowing, settings.task)
    return with_background(windows) if settings.background and windows.targets is not None else windows


def _recordings_in(examples: Examples, options: ReadOptions) -> Recorded:
    if isinstance(examples.inputs, RecordingFiles):
        if examples.inputs.are_audio:
            return recording_files.read_audio(examples, options)
        examples = recording_files.read_tables(examples, options)
    if not isinstance(examples.inputs, SignalArray):
        examples = _with_targets_apart(examples, options)
        examples = _with_a_window_a_row(examples, options) or examples
    if isinstance(examples.inputs, SignalArray):
        return arrays.recordings_in(examples, options.windowing, options.settings)

    group = options.split.group
    sampling = options.windowing or long_tables.fit_sampling(examples, options.settings, group)
    if group and group not in sampling.boundaries and table_of(examples).find(group):
        sampling = sampling.model_copy(update={"boundaries": (*sampling.boundaries, group)})
    if sampling.is_audio:
        raise InputError(f"{examples.origin} is a table, and the model is for audio files or arrays.")
    return long_tables.recordings_in(examples, sampling)


def _with_targets_apart(examples: Examples, options: ReadOptions) -> Examples:
    table = table_of(examples)
    wanted = options.settings.target
    if options.only is None and examples.targets is None and not wanted:
        raise InputError(
            f"Say which column of {examples.origin} to predict, with --target. "
            f"It has: {listing(table.names, 30)}."
        )
    if options.only is None and wanted and (examples.targets is None or all(map(table.find, wanted))):
        names = list(dict.fromkeys(table.require(name, "--target") for name in wanted))
    elif examples.targets is None and wanted and all(map(table.find, wanted)):
        names = [table.require(name, "a target") for name in wanted]
    else:
        return examples
    rest = table.select([name for name in table.names if name not in names])
    inputs = replace(examples.inputs, table=rest) if isinstance(examples.inputs, JoinedTables) else rest
    return replace(examples, inputs=inputs, targets=table.select(names), class_labels=False)


def _with_a_window_a_row(examples: Examples, options: ReadOptions) -> Examples | None:
    """Return a table as an array [N, time], if it has just as many columns of samples as a window has."""
    table = examples.inputs
    settings = options.settings
    if known := options.windowing:
        window = 0 if known.channels or known.n_channels > 1 else known.window
    elif isinstance(settings.window, int) or (settings.window and settings.rate):
        window = in_samples(settings.window, settings.rate, "--window")
    else:
        return None
    if not isinstance(table, Table) or not _LEAST_ROW_WINDOW <= window <= len(table.names):
        return None
    reserved = set(map(table.find, filter(None, [options.split.group, options.split.time, *settings.ignore])))
    names = [
        name for name in table.names if name not in reserved and long_tables.may_hold_samples(table, name)
    ]
    if len(names) != window:
        return None
    values = np.stack([read_numbers(table, name).checked(table, name, "a number") for name in names], axis=1)
    others = table.select([name for name in table.names if name not in names])
    return replace(examples, inputs=SignalArray(values), annotations=examples.annotations or others)
