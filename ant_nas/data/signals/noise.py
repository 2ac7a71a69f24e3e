"""Noise from hiss to rumble, which stands in for a room."""

import numpy as np

_FLAT_BELOW = 0.01
"""As a share of the rate. A microphone passes little that is slower, so the power stops rising there."""
_STEEPEST = 2.0
"""The power falls with the frequency to an exponent from 0, which is white, to this, which is brown."""


def coloured_noise(n_rows: int, length: int, random: np.random.RandomState) -> np.ndarray:
    """Return float32 [n_rows, length], each row of another colour and with a deviation of 1."""
    frequencies = np.fft.rfftfreq(length).clip(min=_FLAT_BELOW)
    slopes = frequencies ** (-random.uniform(0, _STEEPEST, (n_rows, 1)) / 2)
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal((n_rows, length))) * slopes, length)
    return (noise / noise.std(1, keepdims=True)).astype(np.float32)
