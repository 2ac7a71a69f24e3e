"""Random changes to a whole batch of windows at once."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ant_nas.data.settings import AugmentSettings

_N_HALF_GRAINS = 40
"""A grain is then about as long as a frame of a spectrogram, in which its seams hardly show."""
_N_COLOURS = 16
_N_OFFSETS = 4_096
"""Noise is cut from a bank of so many rows, at so many offsets, since drawing it would take longer."""
_NOISE_DECIBELS = 40
"""The noise's level is drawn evenly from so far below the most, so that some windows stay clean."""
_FLAT_BELOW = 0.01
"""As a share of the rate. A microphone passes little that is slower, so the power stops rising there."""
_STEEPEST = 2.0
"""The power falls with the frequency to an exponent from 0, which is white, to this, which is brown."""


@dataclass(frozen=True)
class Augmenter:
    """Changes standardised windows [N, channels, 1, time], each on its own."""

    settings: AugmentSettings
    triples: tuple[tuple[int, ...], ...]
    """Each holds the channels of one three-axis sensor."""
    center: tuple[float, ...]
    scale: tuple[float, ...]
    is_sound: bool
    lies_in_silence: bool
    """Whether there is nothing beyond a window's ends. Otherwise the signal is taken to go on as it was."""

    def __call__(self, x: Tensor) -> Tensor:
        settings = self.settings
        if settings.slide or settings.stretch:
            x = self._regrained(x) if self.is_sound else self._resampled(x)
        x = x[:, :, 0]
        if settings.tilt:
            x = _tilted(x, settings.tilt)
        if settings.gain:
            mean = x.mean(2, keepdim=True)
            x = torch.lerp(mean, x, _within(settings.gain, x).exp())
        if settings.noise:
            x = _with_noise(x, settings.noise)
        x = x.transpose(1, 2)
        if settings.rotate and self.triples:
            x = self._rotated(x)
        return x.contiguous().unsqueeze(1).movedim(-1, 1)

    def _resampled(self, x: Tensor) -> Tensor:
        length = x.shape[3]
        times = (2 * torch.arange(length, device=x.device) + 1) / length - 1
        grid = x.new_zeros(len(x), 1, length, 2)
        grid[..., 0] = times * _within(self.settings.stretch, x).exp() + _within(2 * self.settings.slide, x)
        return functional.grid_sample(x, grid, padding_mode="reflection", align_corners=False)

    def _regrained(self, x: Tensor) -> Tensor:
        """Change a sound's tempo and keep its pitch, by fading short grains from other moments together."""
        n_windows, n_channels, _, length = x.shape
        half = max(1, length // _N_HALF_GRAINS)
        n_grains = math.ceil(length / half) + 1
        middles = torch.arange(n_grains, device=x.device) * half - length / 2
        moved = middles * _within(self.settings.stretch, x).exp() + _within(self.settings.slide * length, x)
        margin = min(2 * half, length - 1)
        beyond = "constant" if self.lies_in_silence else "reflect"
        padded = functional.pad(x[:, :, 0], (margin, margin), beyond)
        starts = (moved + (length / 2 + margin - half)).long().clamp(0, length + 2 * (margin - half))
        # With all the rows in one line, a single gather copies whole grains.
        rows = torch.arange(n_windows * n_channels, device=x.device).view(-1, n_channels, 1)
        starts = starts + padded.shape[2] * rows
        every_grain = padded.flatten().unfold(0, 2 * half, 1)
        grains = every_grain.index_select(0, starts.flatten()).unflatten(0, starts.shape)
        fade = torch.arange(half, device=x.device).mul(math.pi / 2 / half).sin().square()
        faded = torch.lerp(grains[:, :, :-1, half:], grains[:, :, 1:, :half], fade)
        return faded.flatten(2)[:, :, None, :length]

    def _rotated(self, x: Tensor) -> Tensor:
        """Turn all the sensors of [N, time, channels] alike, as wearing a device at another angle does."""
        center, scale = (_on(x.device, values) for values in (self.center, self.scale))
        turn = _rotations(len(x), math.radians(self.settings.rotate), x.device)
        mixing = torch.eye(x.shape[2], device=x.device).repeat(len(x), 1, 1)
        for triple in self.triples:
            channels = _on(x.device, triple)
            mixing[:, channels.unsqueeze(1), channels] = turn
        with torch.autocast(x.device.type, enabled=False):  # A slight movement would vanish beside gravity.
            return (torch.addcmul(center, x, scale) @ mixing - center) / scale


def _within(limit: float, x: Tensor) -> Tensor:
    """Draw a number within ±limit for each window, as [N, 1, 1]."""
    return (2 * torch.rand(len(x), 1, 1, device=x.device) - 1) * limit


def _tilted(x: Tensor, strength: float) -> Tensor:
    """Add a share of the sample before and of the one before that, as another microphone or throat would."""
    padded = functional.pad(x, (2, 0))
    tilted = torch.addcmul(x, padded[..., 1:-1], _within(strength, x))
    return tilted.addcmul_(padded[..., :-2], _within(strength / 2, x))


def _with_noise(x: Tensor, most: float) -> Tensor:
    """`most` is a share of each channel's movement in that window, so that stillness stays still."""
    n_windows, n_channels, length = x.shape
    bank = _noise_bank(length, x.device).unfold(1, length, 1)
    colours, offsets = (torch.randint(n, (n_windows, n_channels), device=x.device) for n in bank.shape[:2])
    level = most * 10 ** (torch.rand(n_windows, 1, 1, device=x.device) * (-_NOISE_DECIBELS / 20))
    movement = (x - x.mean(2, keepdim=True)).norm(dim=2, keepdim=True) / math.sqrt(length)
    return torch.addcmul(x, bank[colours, offsets], level * movement)


def _rotations(n: int, most: float, device: torch.device) -> Tensor:
    """Draw [n, 3, 3] by Rodrigues' formula, about any axis and by up to `most` radians."""
    axes = functional.normalize(torch.randn(n, 1, 3, device=device), dim=2)
    angles = most * torch.rand(n, 1, 1, device=device)
    identity = torch.eye(3, device=device).expand(n, 3, 3)
    crossing = torch.linalg.cross(axes.expand(n, 3, 3), identity)
    return angles.cos() * identity + angles.sin() * crossing + (1 - angles.cos()) * axes.mT * axes


@cache
def _noise_bank(length: int, device: torch.device) -> Tensor:
    return torch.from_numpy(coloured_noise(_N_COLOURS, length + _N_OFFSETS, np.random.RandomState(0))).to(
        device
    )


@cache
def _on(device: torch.device, values: tuple[float, ...]) -> Tensor:
    """Copy constants to a GPU once, since each copy would make the host wait for it."""
    return torch.tensor(values, device=device)


def coloured_noise(n_rows: int, length: int, random: np.random.RandomState) -> np.ndarray:
    """Stand in for a room: float32 [n_rows, length], each row of another colour and with a deviation of 1."""
    frequencies = np.fft.rfftfreq(length).clip(min=_FLAT_BELOW)
    slopes = frequencies ** (-random.uniform(0, _STEEPEST, (n_rows, 1)) / 2)
    noise = np.fft.irfft(np.fft.rfft(random.standard_normal((n_rows, length))) * slopes, length)
    return (noise / noise.std(1, keepdims=True)).astype(np.float32)
