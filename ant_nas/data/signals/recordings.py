"""Signals on their way from a reader to a model: evenly sampled recordings, and the windows cut from them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ant_nas.data.examples import Examples
from ant_nas.data.signals.windowing import Sampling, Windowing

SIGNALS = "signals"


@dataclass(frozen=True)
class Recording:
    """A stretch of evenly spaced samples, without a gap."""

    samples: np.ndarray
    """[time, channels]"""
    rows: np.ndarray | int
    """The row of the user's data that each sample is nearest to, or the one that all of them come from."""
    start: float = 0.0
    period: float = 1.0
    """These say when each sample was taken: by a table's clock, in seconds, or else by counting them."""

    def __len__(self) -> int:
        return len(self.samples)


@dataclass(frozen=True)
class Recorded:
    """All the recordings of one file or folder."""

    recordings: list[Recording]
    sampling: Sampling
    examples: Examples
    """Its targets, weights, annotations and files are by the rows that the recordings name."""
    has_dates: bool = False
    """Whether the recordings' times are seconds since 1970."""


@dataclass(frozen=True)
class Windows:
    kind: ClassVar[str] = SIGNALS

    samples: np.ndarray
    """[N, 1, time, channels], in float32 or, for audio, in int16. A window is a map of one row."""
    windowing: Windowing
    recordings: np.ndarray
    """The number of each window's recording."""
    files: list[str] | None = None

    def __len__(self) -> int:
        return len(self.samples)


def resampled(samples: np.ndarray, ratio: float) -> np.ndarray:
    """Return [time, channels] with `ratio` times as many samples, and without aliasing."""
    import soxr  # Only signals need it.

    # The filter sees zeros beyond both ends, and would ring where a steady pull such as gravity's meets them.
    first, last = samples[0], samples[-1]
    level = np.linspace(first, last, len(samples), dtype=np.float32)
    moving = soxr.resample(np.ascontiguousarray(samples - level, np.float32), 1.0, ratio)
    return moving + np.linspace(first, last, len(moving), dtype=np.float32)
