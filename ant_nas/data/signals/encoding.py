"""The fitted preprocessing of signals. The features that a tree computes from them are its own to search."""

import logging
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import torch

from ant_nas.data.encoding import Augmentation, Encoding
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.rows import Rows
from ant_nas.data.settings import AugmentSettings, DataSettings
from ant_nas.data.signals.augment import Augmenter
from ant_nas.data.signals.recordings import Windows
from ant_nas.data.signals.windowing import FULL_SCALE, Windowing
from ant_nas.data.tables.table import fold
from ant_nas.model.lowered.front_end import FrontEnd, as_floats
from ant_nas.model.lowered.operations import Standardise
from ant_nas.model.lowered.signals import AsMap

log = logging.getLogger(__name__)

_MAX_VALUES_SAMPLED = 2**23
"""So many give a mean and a deviation to far better than they matter."""
_SOUND_RATE = 4_000
_SOUND_WINDOW = 2_048
"""From either on, a spectrogram is cheaper than convolutions of the samples. Both are guesses."""
_ALIGNED = 0.1
"""Windows are aligned if their mean holds this share of their movement. By chance it holds one part in N."""
_N_WINDOWS_COMPARED = 500
_OTHER_UNITS = 8
"""Data that is so many times as large as in training may be in other units, such as m/s² for g."""
_AXIS = re.compile(r"(?<![a-z])[xyz](?![a-z])|[xyz](?=\W*$|\W*[(\[])")


class SignalEncoding(Encoding):
    noun = "signals"
    study = "signals"
    sections = ("classes", "sound", "clips", "aligned", "three_axes")
    # One person gives thousands of windows. Of four patients, one half had none with an abnormal heartbeat.
    groups_to_halve = 10

    kind: Literal["signals"] = "signals"
    windowing: Windowing
    center: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def fit(
        cls, windows: Windows, rows: np.ndarray, settings: DataSettings, reserved: list[str]
    ) -> tuple[Self, np.ndarray]:
        windowing = windows.windowing
        stride = max(1, len(rows) * windows.samples[0].size // _MAX_VALUES_SAMPLED)
        sample = windows.samples[rows[::stride]].reshape(-1, windowing.n_channels)
        encoding = cls(
            windowing=windowing,
            # Silence stays at 0, whatever offset the training microphones had.
            center=tuple(
                0.0 if windowing.is_audio else float(each.mean(dtype=np.float64)) for each in sample.T
            ),
            scale=tuple(float(each.std(dtype=np.float64)) or 1.0 for each in sample.T),
        )
        return encoding, windows.samples

    def front_end(self) -> FrontEnd:
        shape = (self.windowing.n_channels, 1, self.windowing.window)
        return FrontEnd(shape, [Standardise(as_floats(self.center), as_floats(self.scale))])

    def graph_front_end(self) -> FrontEnd:
        """A graph takes [N, time, channels], with audio within ±1 as libraries read it."""
        unit = FULL_SCALE if self.windowing.is_audio else 1
        standardise = Standardise(as_floats(self.center) / unit, as_floats(self.scale) / unit)
        return FrontEnd((self.windowing.window, self.windowing.n_channels), [AsMap(), standardise])

    def read_options(self, options: ReadOptions) -> ReadOptions:
        return replace(options, windowing=self.windowing)

    def describe(self) -> dict[str, Any]:
        return self.windowing.model_dump(mode="json", include={"window", "hop", "rate", "channels"})

    def traits(self, train: Rows) -> set[str]:
        windowing = self.windowing
        applies = {
            "classes": not train.y.is_floating_point(),
            "sound": self.is_sound,
            "clips": windowing.is_audio and windowing.longest_clip > 0,
            "aligned": not self.is_sound and _are_aligned(train),
            "three_axes": bool(self._triples()),
        }
        return {trait for trait in applies if applies[trait]}

    def augmentation(self, settings: AugmentSettings) -> Augmentation | None:
        if settings == AugmentSettings():
            return None
        lies_in_silence = self.windowing.is_audio and self.windowing.longest_clip > 0
        return Augmenter(settings, self._triples(), self.center, self.scale, self.is_sound, lies_in_silence)

    @property
    def is_sound(self) -> bool:
        windowing = self.windowing
        return windowing.is_audio or (windowing.rate or 0) >= _SOUND_RATE or windowing.window >= _SOUND_WINDOW

    def _triples(self) -> tuple[tuple[int, ...], ...]:
        """Find channels whose names differ only by x, y and z. Those without names may come in threes."""
        windowing = self.windowing
        if all(name.isdecimal() for name in windowing.channels):
            starts = range(0, windowing.n_channels, 3) if windowing.n_channels in (3, 6, 9) else ()
            return tuple((n, n + 1, n + 2) for n in starts)
        sensors = defaultdict[str, dict[str, int]](dict)
        for position, name in enumerate(map(fold, windowing.channels)):
            if axis := _AXIS.search(name):
                sensors[name[: axis.start()] + name[axis.end() :]][axis[0]] = position
        return tuple(tuple(axes[each] for each in "xyz") for axes in sensors.values() if len(axes) == 3)

    def _encode(self, windows: Windows, origin: str) -> np.ndarray:
        sample = windows.samples[:: max(1, len(windows) // _N_WINDOWS_COMPARED)].astype(np.float64)
        sizes = np.sqrt(np.square(sample).mean((0, 1, 2))) / np.hypot(self.center, self.scale)
        if not self.windowing.is_audio and sizes.max() > _OTHER_UNITS:
            log.warning(
                f"{origin} has samples about {sizes.max():.0f} times as large as in training. "
                "Give them in the same units."
            )
        return windows.samples


def _are_aligned(train: Rows) -> bool:
    """Tell whether things happen at the same place in every window, as in those cut around a heartbeat."""
    rows = train.thinned(_N_WINDOWS_COMPARED)
    x = rows.x(torch.arange(len(rows)))
    moving = x - x.mean(3, keepdim=True)
    return bool(moving.mean(0).square().mean() > (_ALIGNED + 1 / len(rows)) * moving.square().mean())
