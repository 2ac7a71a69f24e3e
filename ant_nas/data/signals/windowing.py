"""How recordings become windows. It is settled on the training data, and then holds for all other data."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.data.settings import DataSettings
from ant_nas.data.signals.lengths import in_samples

FULL_SCALE = 32_768
"""Audio is kept as int16, as a microphone gives it, and this stands for 1."""

_MIN_WINDOW = 8
"""The shortest FFT has so many samples, and fewer are better given as a table's columns."""
_MAX_CLIP_SECONDS = 2.5
_MAX_CLIP_SAMPLES = 1_024
"""Recordings that are typically no longer are taken for one word or one gesture each. Both are guesses."""
_WHOLE_CLIPS = 0.95
"""Unless it is given, the window holds this share of the clips whole."""
_CLIP_HOP_SECONDS = 0.1
"""A spoken word lies well inside a moving window for only a few tenths of a second."""
_CLIP_HOPS = 8
"""The same goes for a gesture, whose window by default moves in so many hops."""
_AUDIO_WINDOW_SECONDS = 1.0
"""This is the usual one in keyword spotting and in the monitoring of machines."""
_CLIP_WINDOWS = 1.5
"""Recordings are clips if the typical one is shorter than so many windows."""
_MAX_CLIP_WINDOWS = 4
"""Among clips, a longer recording is something else, such as a room's noise, and is cut into windows."""
_MAX_PADDING = 4
"""A window that is so many times as long as a sensor's recordings is a mistake, such as one of units."""


class Clock(Schema):
    """A table's column that says when each sample was taken."""

    column: str
    period: float
    """So much passes between the samples of a window, in the column's units or, for dates, in seconds."""


class Sampling(Schema):
    n_channels: int
    rate: float | None = None
    """In hertz, if the data or the user says."""
    is_audio: bool = False
    channels: tuple[str, ...] = ()
    """These are a table's columns. Those of an array have no names."""
    clock: Clock | None = None
    boundaries: tuple[str, ...] = ()
    """A recording ends where one of these columns changes."""


class Windowing(Sampling):
    window: int
    hop: int
    longest_clip: int = 0
    """A recording of up to so many samples gives one window. It is 0 unless the training data was clips."""

    @classmethod
    def choose(cls, sampling: Sampling, lengths: Sequence[int], settings: DataSettings, origin: str) -> Self:
        """Take what the user gave, and choose the rest by the `lengths` of the recordings."""
        typical = float(np.median(lengths))
        if settings.window is None:
            window = _usual_window(sampling, lengths, origin)
        else:
            window = in_samples(settings.window, sampling.rate, "--window")
        if window < _MIN_WINDOW:
            raise InputError(
                f"A window needs at least {_MIN_WINDOW} samples, and that of {origin} has {window}."
            )
        if not sampling.is_audio and window > _MAX_PADDING * max(lengths):
            raise InputError(
                f"{origin} has no recording of more than {max(lengths):,} samples, and the window has "
                f"{window:,}. Lower --window."
            )

        # Scraps between a logger's gaps may outnumber its recordings, but they hold few of the samples.
        in_scraps = sum(length for length in lengths if length < _CLIP_WINDOWS * window) / sum(lengths)
        are_clips = typical < _CLIP_WINDOWS * window and in_scraps > 1 / _MAX_CLIP_WINDOWS
        clips = [length for length in lengths if length <= _MAX_CLIP_WINDOWS * window]
        if settings.hop is not None:
            hop = in_samples(settings.hop, sampling.rate, "--hop")
        elif are_clips and sampling.is_audio and sampling.rate:
            hop = min(window // 2, round(_CLIP_HOP_SECONDS * sampling.rate))
        else:
            hop = window // (_CLIP_HOPS if are_clips else 2)
        longest_clip = max(window, *clips) if are_clips else 0
        return cls(**dict(sampling), window=window, hop=max(1, hop), longest_clip=longest_clip)

    def __str__(self) -> str:
        rate = f" at {self.rate:,g} Hz" if self.rate else ""
        return f"windows of {self.window:,} samples{rate}, with a hop of {self.hop:,}"


def _usual_window(sampling: Sampling, lengths: Sequence[int], origin: str) -> int:
    typical = np.median(lengths)
    longer = np.quantile(lengths, _WHOLE_CLIPS, method="higher")
    if sampling.is_audio and sampling.rate:
        if typical > _MAX_CLIP_SECONDS * sampling.rate:
            return round(_AUDIO_WINDOW_SECONDS * sampling.rate)
        hop = round(_CLIP_HOP_SECONDS * sampling.rate)
        return hop * math.ceil(min(longer, _MAX_CLIP_SECONDS * sampling.rate) / hop)
    if len(lengths) == 1 or typical > _MAX_CLIP_SAMPLES:
        raise InputError(
            f"Say how much of {origin} one answer is for, with --window: a number of samples, such as 128, "
            "or a time, such as 2.56s. If each row is a whole window, give its number of samples."
        )
    return int(longer)
