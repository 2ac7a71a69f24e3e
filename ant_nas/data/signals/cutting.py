"""From recordings to windows, each with its target and its place."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Examples
from ant_nas.data.images.pixels import allocate
from ant_nas.data.settings import Task
from ant_nas.data.signals.blocks import blocks_of
from ant_nas.data.signals.labels import classes_of, means_of
from ant_nas.data.signals.recordings import Recorded, Recording, Windows
from ant_nas.data.signals.windowing import Windowing
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Quantities, infer_task, labels_in

_LEAST_OF_A_CLIP = 0.1
"""A stretch of a table that fills less of a window is a scrap between two gaps."""


def cut(recorded: Recorded, windowing: Windowing, task: Task | None) -> Examples:
    """A long recording gives a window each hop from its start, as a stream would. A clip gives one."""
    examples = recorded.examples
    recordings = recorded.recordings
    starts = [_starts(recording, windowing) for recording in recordings]
    numbers = np.repeat(np.arange(len(recordings)), list(map(len, starts)))
    if not len(numbers):
        raise InputError(
            f"{examples.origin} has no stretch of {windowing.window:,} samples without a gap, which a window "
            f"needs. Its longest has {max(map(len, recordings)):,}."
        )
    pairs = list(zip(recordings, starts, strict=True))
    rows = np.concatenate([_middle_rows(*pair, windowing.window) for pair in pairs])
    files = examples.inputs.files
    windows = Windows(_samples(pairs, windowing), windowing, numbers, files and [files[n] for n in rows])

    targets = examples.targets
    blocks = None
    are_classes = False
    if targets is not None:
        are_classes = (
            task or ("classification" if examples.class_labels else infer_task(targets))
        ) != "regression"
        if isinstance(recordings[0].rows, int):
            targets = taken(targets, rows)
        else:
            each = [np.asarray(recording.rows) for recording in recordings]
            targets = (classes_of if are_classes else means_of)(targets, each, starts, windowing.window)
        classes = labels_in(targets)[0] if are_classes else Quantities.present(targets) - 1
        blocks = blocks_of(numbers, np.concatenate(starts), classes, windowing)

    are_whole = all(len(each) == windowing.window and isinstance(each.rows, int) for each in recordings)
    return Examples(
        examples.origin,
        windows,
        targets,
        class_labels=are_classes and (examples.class_labels or not isinstance(recordings[0].rows, int)),
        weights=None if examples.weights is None else examples.weights[rows],
        annotations=None if examples.annotations is None else taken(examples.annotations, rows),
        places=None if are_whole and files is None else _places(recorded, pairs, rows, windowing),
        blocks=blocks,
    )


def taken(table: Table, rows: np.ndarray) -> Table:
    return replace(table, frame=table.frame.iloc[rows])


def _starts(recording: Recording, windowing: Windowing) -> np.ndarray:
    """A start below 0 stands for padding."""
    spare = len(recording) - windowing.window
    is_file = isinstance(recording.rows, int)
    if len(recording) > windowing.longest_clip and spare >= 0:
        return np.arange(0, spare + 1, windowing.hop)
    if spare > 0:
        return np.array([_liveliest_start(recording.samples, windowing.window)])
    is_clip = is_file or (windowing.longest_clip and len(recording) >= _LEAST_OF_A_CLIP * windowing.window)
    return np.array([spare // 2] if is_clip else [], np.int64)


def _liveliest_start(samples: np.ndarray, window: int) -> int:
    """Centre the window on the clip's movement, so that it is the quiet ends that are cut off."""
    moving = samples - np.median(samples, axis=0)
    energy = np.square(moving / (moving.std(0) + np.finfo(np.float32).tiny)).sum(1)
    if not energy.any():
        return (len(samples) - window) // 2
    totals = np.concatenate([[0], energy.cumsum(dtype=np.float64)])
    best = int((totals[window:] - totals[:-window]).argmax())
    middle = np.average(np.arange(best, best + window), weights=energy[best : best + window])
    return int(np.clip(round(middle - window / 2), 0, len(samples) - window))


def _middle_rows(recording: Recording, starts: np.ndarray, window: int) -> np.ndarray:
    if isinstance(recording.rows, int):
        return np.full(len(starts), recording.rows)
    return recording.rows[(starts + window // 2).clip(max=len(recording) - 1)]


def _samples(pairs: list[tuple[Recording, np.ndarray]], windowing: Windowing) -> np.ndarray:
    """A short clip of audio lies in silence, and a sensor holds its first and its last reading."""
    window = windowing.window
    n_windows = sum(len(starts) for _, starts in pairs)
    windows = allocate((n_windows, 1, window, windowing.n_channels), pairs[0][0].samples.dtype.type)
    position = 0
    for recording, starts in pairs:
        samples = recording.samples
        for start in starts:
            if start < 0:
                padding = [(-start, window + start - len(samples)), (0, 0)]
                windows[position] = np.pad(samples, padding, "constant" if windowing.is_audio else "edge")
            else:
                windows[position] = samples[start : start + window]
            position += 1
    return windows


def _places(
    recorded: Recorded, pairs: list[tuple[Recording, np.ndarray]], rows: np.ndarray, windowing: Windowing
) -> pd.DataFrame:
    """Say whose each window is, and when it starts and ends. The end is the time of the sample after it."""
    places = {}
    if (others := recorded.examples.annotations) is not None:
        found = filter(None, map(others.find, windowing.boundaries))
        places = {name: others.frame[name].to_numpy()[rows] for name in found}
    for name, offset in [("start", 0), ("end", windowing.window)]:
        times = np.concatenate(
            [each.start + each.period * (starts + offset).clip(0, len(each)) for each, starts in pairs]
        ).round(6)
        if recorded.has_dates:
            times = (times * 1e3).round().astype("datetime64[ms]")
        elif not windowing.rate and not (times % 1).any():
            times = times.astype(np.int64)
        places[name] = times
    return pd.DataFrame(places)
