"""A class for what a live microphone hears most: silence, noise, and the mere edge of a word."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Blocks, Examples
from ant_nas.data.signals.arrays import as_int16
from ant_nas.data.signals.augment import coloured_noise
from ant_nas.data.signals.cutting import taken
from ant_nas.data.signals.recordings import Windows
from ant_nas.data.signals.windowing import FULL_SCALE
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import labels_in

BACKGROUND = "background"

_CLIPS_A_WINDOW = 3
"""One window is added for so many clips. It is a guess, which makes the class the largest of ten words'."""
_DECIBELS = (-60, 0)
"""The noise is this loud, beside the clip that it goes with."""
_SILENT_SHARE = 0.1
"""A muted microphone gives exact zeros, which no level of noise resembles."""
_EDGE_SHARE = 0.6
_MOST_OF_A_WORD = 0.4
"""That share of the windows begins or ends with up to this share of a word's energy. Every word passes
through such windows on its way through a stream, and they would otherwise be taken for other words."""


def with_background(examples: Examples) -> Examples:
    """Add windows of the class `BACKGROUND`. Each is made from a clip, whose group and split it shares."""
    windows = examples.inputs
    assert isinstance(windows, Windows)
    if not windows.windowing.is_audio or examples.targets is None or not examples.class_labels:
        raise InputError("data.background is for classes of audio files. For a sensor, record it at rest.")
    codes, labels = labels_in(examples.targets)
    words = np.flatnonzero((codes >= 0) & (np.array(labels, object)[codes] != BACKGROUND))
    hosts = words[::_CLIPS_A_WINDOW]
    random = np.random.RandomState(0)
    made = np.zeros((len(hosts), *windows.samples.shape[1:]), np.int16)
    for n, host in enumerate(hosts):
        made[n, 0, :, 0] = as_int16(_beside(windows.samples[host, 0, :, 0] / FULL_SCALE, random))

    rows = np.concatenate([np.arange(len(windows)), hosts])
    cells = [str(labels[code]) if code >= 0 else None for code in codes] + [BACKGROUND] * len(hosts)
    blocks = examples.blocks or Blocks(np.arange(len(windows)), np.zeros(len(windows), bool))
    return replace(
        examples,
        inputs=replace(
            windows,
            samples=np.concatenate([windows.samples, made]),
            recordings=windows.recordings[rows],
            files=windows.files and [windows.files[n] for n in rows],
        ),
        targets=Table.of(examples.origin, pd.Series(cells, dtype=object), examples.targets.names),
        weights=None if examples.weights is None else examples.weights[rows],
        annotations=None if examples.annotations is None else taken(examples.annotations, rows),
        places=None if examples.places is None else examples.places.iloc[rows],
        blocks=Blocks(blocks.numbers[rows], blocks.straddles[rows]),
    )


def _beside(clip: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Return what the microphone might hear before or after the clip."""
    length = len(clip)
    heard = np.zeros(length)
    if random.rand() > _SILENT_SHARE:
        heard += coloured_noise(1, length, random)[0] * clip.std() * 10 ** (random.uniform(*_DECIBELS) / 20)
    if random.rand() < _EDGE_SHARE:
        direction = random.choice([1, -1])
        energy = np.square(clip[::direction]).cumsum()
        n_heard = np.searchsorted(energy, random.uniform(0, _MOST_OF_A_WORD) * energy[-1])
        heard[::direction][length - n_heard :] += clip[::direction][:n_heard]
    return heard
