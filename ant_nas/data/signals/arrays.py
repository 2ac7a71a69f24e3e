"""Signals in an array: many windows or recordings of one length, or one long recording."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Examples
from ant_nas.data.settings import DataSettings
from ant_nas.data.signals.lengths import in_samples
from ant_nas.data.signals.recordings import SIGNALS, Recorded, Recording
from ant_nas.data.signals.windowing import FULL_SCALE, Sampling, Windowing

_LOUDEST_FRACTION = 4
"""Audio in floats is within ±1, or a little beyond after filtering. Larger floats are steps of int16."""


@dataclass(frozen=True)
class SignalArray:
    """An array whose axes have not been told apart yet."""

    kind: ClassVar[str] = SIGNALS
    files: ClassVar[None] = None

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)


def recordings_in(examples: Examples, known: Windowing | None, settings: DataSettings) -> Recorded:
    """`known` is a model's windowing. Without it the array is training data, whose shape must be plain."""
    assert isinstance(examples.inputs, SignalArray)
    origin = examples.origin
    values = _checked(examples.inputs.values, origin)
    window = None if settings.window is None else in_samples(settings.window, settings.rate, "--window")
    if known:
        window = known.window
    if values.ndim == 1 or (values.ndim == 2 and _has_a_sample_a_row(values.shape, window, known)):
        values = values.reshape(1, len(values), -1)
        rows: list[np.ndarray | int] = [np.arange(values.shape[1])]
    else:
        values = values[..., None] if values.ndim == 2 else _with_channels_last(values, window, known, origin)
        rows = list(range(len(values)))

    sampling = known or Sampling(n_channels=values.shape[2], rate=settings.rate)
    if values.shape[2] != sampling.n_channels:
        raise InputError(
            f"{origin} has the shape {examples.inputs.values.shape}. The model takes windows "
            f"[N, {window}, {sampling.n_channels}], or one recording [time, {sampling.n_channels}]."
        )
    values = _as_audio(values, origin) if sampling.is_audio else values.astype(np.float32, copy=False)
    period = 1 / sampling.rate if sampling.rate else 1.0
    recordings = [Recording(samples, row, period=period) for samples, row in zip(values, rows, strict=True)]
    return Recorded(recordings, sampling, examples)


def as_int16(fractions: np.ndarray) -> np.ndarray:
    return (fractions * FULL_SCALE).round().clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)


def _checked(values: np.ndarray, origin: str) -> np.ndarray:
    if values.dtype.kind not in "buif":
        raise InputError(f"{origin} holds {values.dtype} values, but signals must be numbers of one shape.")
    if not 1 <= values.ndim <= 3 or not values.size:
        raise InputError(f"{origin} has the shape {values.shape}. Give [N, time] or [N, time, channels].")
    if not max(abs(float(values.min())), abs(float(values.max()))) < np.finfo(np.float32).max:
        raise InputError(f"{origin} has samples that are NaN or infinite. Fill them in, or leave those out.")
    return values


def _has_a_sample_a_row(shape: tuple[int, ...], window: int | None, known: Windowing | None) -> bool:
    if known:
        return shape[1] == known.n_channels and (known.n_channels > 1 or shape[1] != window)
    return window is not None and shape[1] < window <= shape[0]


def _with_channels_last(
    values: np.ndarray, window: int | None, known: Windowing | None, origin: str
) -> np.ndarray:
    _, first, second = values.shape
    if known:
        return values.swapaxes(1, 2) if second != known.n_channels == first else values
    if second == window != first:
        return values.swapaxes(1, 2)
    if first <= second and first != window:
        raise InputError(
            f"{origin} has the shape {values.shape}, so it is not plain which axis is time. Give "
            f"[N, time, channels], or name the axis by its length: --window {second} or --window {first}."
        )
    return values


def _as_audio(values: np.ndarray, origin: str) -> np.ndarray:
    loudest = max(abs(float(values.min())), abs(float(values.max())))
    if values.dtype.kind == "f" and loudest <= _LOUDEST_FRACTION:
        return as_int16(values)
    if loudest > FULL_SCALE or values.dtype.kind in "bu":
        raise InputError(
            f"{origin} holds {values.dtype} up to {loudest:g}. Give audio as int16, or within ±1."
        )
    return as_int16(values / FULL_SCALE)
