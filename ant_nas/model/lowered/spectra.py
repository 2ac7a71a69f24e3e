"""The energy of a frame in bands of frequency, which both the statistics and the log-mel bands need."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ant_nas.model.lowered.operations import Operation

MIN_FRAME = 8
"""The C file's table of cosines covers a quarter of a turn, and a shorter FFT would have no inner entries."""
_USUAL_RATE = 8_000.0
"""Where the data states no rate, the bands are spaced as for a telephone's."""
_MEL_KNEE = 700.0
"""In hertz. The mel scale is linear below it and logarithmic above (O'Shaughnessy's formula)."""


@dataclass(frozen=True, kw_only=True)
class Spectral(Operation):
    """Takes a frame's mean away, tapers it, pads it to a power of two, and sums its power in triangles."""

    frame: int
    is_sharp: bool
    """Whether Welch's parabola is squared. It is then much like Hann's window, and needs no table."""
    edges: Tensor
    """In bins of the FFT. Band n rises from edge n to edge n + 1, and falls to edge n + 2."""
    cosines: Tensor
    """The C file's FFT looks its angles up here. torch has its own."""

    @property
    def fft_size(self) -> int:
        return fft_size_for(self.frame)

    @property
    def n_bands(self) -> int:
        return self.edges.shape[-1] - 2

    @property
    def frame_macs(self) -> int:
        """Count one frame's products in the C file, whose real FFT is a complex one of half the size."""
        half = self.fft_size // 2
        tapering = self.frame * (1 + self.is_sharp)
        butterflies = 4 * (half // 2) * (half.bit_length() - 1)
        # Each bin takes four to be unpacked, two for its power and two to be shared between its bands.
        return tapering + butterflies + 8 * half

    def energies(self, frames: Tensor) -> Tensor:
        """Turn frames [..., frame] into the energy of each band [..., bands]."""
        steps = torch.arange(self.frame, device=frames.device, dtype=frames.dtype)
        taper = (steps + 1) * (self.frame - steps) * (4 / self.fft_size**2)
        tapered = (frames - frames.mean(-1, keepdim=True)).mul_(taper.square() if self.is_sharp else taper)
        parts = torch.view_as_real(torch.fft.rfft(tapered, self.fft_size)).flatten(-2)
        # Giving both parts of a bin its weight is quicker than adding them first.
        bins = torch.arange(parts.shape[-1], device=frames.device) // 2
        low, middle, high = self.edges[:-2, None], self.edges[1:-1, None], self.edges[2:, None]
        triangles = torch.minimum((bins - low) / (middle - low), (high - bins) / (high - middle)).clamp(min=0)
        return torch.matmul(parts.square(), triangles.t())


def fft_size_for(frame: int) -> int:
    return max(MIN_FRAME, 1 << (frame - 1).bit_length())


def octave_bands(frame: int, n_bands: int) -> dict[str, Any]:
    """Return the constants of bands that widen in step with their frequency, from the lowest bin on."""
    return _bands(frame, n_bands, lowest=0, knee=1)


def mel_bands(frame: int, n_bands: int, rate: float | None) -> dict[str, Any]:
    """Return the constants of bands on the mel scale. The first bin is left out, since it is mostly drift."""
    return _bands(frame, n_bands, lowest=1, knee=_MEL_KNEE / (rate or _USUAL_RATE) * fft_size_for(frame))


def _bands(frame: int, n_bands: int, lowest: int, knee: float) -> dict[str, Any]:
    size = fft_size_for(frame)
    highest = size // 2
    n_steps = min(n_bands + 1, highest - lowest)
    ratio = (highest + knee) / (lowest + knee)
    # A band that is narrower than a bin could fall between two, and be empty.
    edges = [max(lowest + n, (lowest + knee) * ratio ** (n / n_steps) - knee) for n in range(n_steps + 1)]
    edges[-1] = highest
    cosines = [math.cos(math.tau * n / size) for n in range(size // 4 + 1)]
    return {
        "frame": frame,
        "edges": torch.tensor(edges, dtype=torch.float32),
        "cosines": torch.tensor(cosines, dtype=torch.float32),
    }
