"""The operations of signals' front ends. A window is a map of one row, [N, channels, 1, time]."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from ant_nas.model.lowered.operations import Keep, Operation
from ant_nas.model.lowered.spectra import Spectral


@dataclass(frozen=True)
class AsMap(Operation):
    """Windows [N, time, channels] as maps. Only a graph needs it, since a C file has the channels last."""

    def __call__(self, x: Tensor) -> Tensor:
        return x.unsqueeze(1).movedim(-1, 1)


@dataclass(frozen=True)
class Compand(Operation):
    """Each channel's mean over the window, and then its movement around that, by about its square root.

    Someone who sits moves a hundredth as much as someone who walks, which int8 and a first layer would lose.
    """

    KNEE: ClassVar[float] = 0.03
    """In deviations of the training data, and a guess. A smaller movement is scaled in proportion."""

    def __call__(self, x: Tensor) -> Tensor:
        x = x.contiguous()  # A few channels cannot fill a CPU's vectors, and time can.
        mean = x.mean(3, keepdim=True)
        return torch.cat([mean.expand_as(x), _root(x - mean, self.KNEE)], dim=1)


@dataclass(frozen=True, kw_only=True)
class Statistics(Spectral):
    """A vector: `N_MOMENTS` numbers and the log band energies of each channel, and then correlations.

    The numbers are the mean, the least and the greatest sample, the log variance, the log variance of the
    steps between samples, the skewness and the log kurtosis. The energies are the mean of the whole frames.
    """

    N_MOMENTS: ClassVar[int] = 7
    FLOOR: ClassVar[float] = 1e-5
    """It is added under each logarithm, in units of the training data's variance."""
    REACH: ClassVar[int] = 5
    """A channel is correlated with so many that follow it: all of a six-axis sensor, and few of an EEG."""

    def __call__(self, x: Tensor) -> Tensor:
        x = x.flatten(2).contiguous()
        length = x.shape[2]
        mean = x.mean(2)
        centred = x - mean.unsqueeze(2)
        variance = centred.square().mean(2) + self.FLOOR
        z = centred * variance.rsqrt().unsqueeze(2)
        squares = z.square()
        steps = (x[..., 1:] - x[..., :-1]).square().mean(2) + self.FLOOR
        skewness = _root((squares * z).mean(2), 1.0)
        kurtosis = (squares.square().mean(2) + 1).log()
        own = torch.stack(
            [mean, x.amin(2), x.amax(2), variance.log(), steps.log(), skewness, kurtosis], dim=2
        )
        if self.n_bands:
            frames = x[..., : length - length % self.frame].unflatten(2, (length // self.frame, self.frame))
            energies = self.energies(frames).mean(2) / self.frame
            own = torch.cat([own, (energies + self.FLOOR).log()], dim=2)
        correlations = [(z[:, :-apart] * z[:, apart:]).mean(2) for apart in self.distances(x.shape[1])]
        return torch.cat([own.flatten(1), *correlations], dim=1)

    def distances(self, n_channels: int) -> range:
        return range(1, min(self.REACH + 1, n_channels))

    def n_pairs(self, n_channels: int) -> int:
        return sum(n_channels - apart for apart in self.distances(n_channels))

    def n_features(self, n_channels: int) -> int:
        return n_channels * (self.N_MOMENTS + self.n_bands) + self.n_pairs(n_channels)

    def n_macs(self, n_channels: int, length: int) -> int:
        spectra = length // self.frame * self.frame_macs if self.n_bands else 0
        # A sample goes into five sums: its own, three powers and the squared step.
        return n_channels * (5 * length + spectra) + self.n_pairs(n_channels) * length


@dataclass(frozen=True, kw_only=True)
class LogMel(Spectral):
    """A map of the log band energies of each channel, with a column for each frame.

    The last frame ends with the window, so that a stream has nothing to wait for once that is complete.
    """

    FLOOR: ClassVar[float] = 1e-6
    """It is added under the logarithm, and is about 80 dB below a band at the training data's loudness."""

    step: int
    is_shared: bool = False
    """Whether its input is the data's own window, whose frames the next window has too."""

    def __call__(self, x: Tensor) -> Tensor:
        frames = x.flatten(2)[..., self.offset(x.shape[3]) :].unfold(2, self.frame, self.step)
        bands = (self.energies(frames.contiguous()) + self.FLOOR).log()
        return bands.transpose(1, 2).flatten(2).unsqueeze(1).movedim(-1, 1)

    def offset(self, length: int) -> int:
        """Return the sample at which the first frame begins."""
        return (length - self.frame) % self.step

    def n_frames(self, length: int) -> int:
        return (length - self.frame) // self.step + 1

    def n_macs(self, n_channels: int, length: int) -> int:
        return n_channels * self.n_frames(length) * self.frame_macs


@dataclass(frozen=True)
class Relative(Operation):
    """Log energies as their distance below the window's greatest, which takes the microphone's gain away."""

    DEPTH: ClassVar[float] = 9.0
    """This is 39 dB. What is quieter is mostly the room. On unseen speakers, 7 and 10 did about as well."""

    def __call__(self, x: Tensor) -> Tensor:
        return (x - x.amax((1, 2, 3), keepdim=True)).clamp(min=-self.DEPTH)


@dataclass(frozen=True)
class MeanMax(Operation):
    """A map to the mean of each channel, and then the maximum of each."""

    def __call__(self, x: Tensor) -> Tensor:
        x = x.flatten(2)
        return torch.cat([x.mean(2), x.max(2).values], dim=1)


@dataclass(frozen=True)
class Excerpt(Operation):
    """Copies `length` values from `start` into zeros of `shape`. Maps count with the channels last."""

    start: int
    length: int
    shape: tuple[int, ...]

    def __call__(self, x: Tensor) -> Tensor:
        values = x.movedim(1, -1).flatten(1)[:, self.start : self.start + self.length]
        padded = functional.pad(values, (0, math.prod(self.shape) - self.length))
        return padded.unflatten(1, (*self.shape[1:], self.shape[0])).movedim(-1, 1)


@dataclass(frozen=True)
class KeepExcerpt(Keep):
    """Sets an excerpt of its input aside for the next `Add`, and passes all of the input on."""

    excerpt: Excerpt

    def aside(self, x: Tensor) -> Tensor:
        return self.excerpt(x)


@dataclass(frozen=True)
class KeepMovement(Keep):
    """Sets aside a vector of `place` zeros and then the samples' movement, as `Compand` has it.

    In that form 8 bits hold a tremor as well as a jump.
    """

    KNEE: ClassVar[float] = Compand.KNEE

    place: int

    def aside(self, x: Tensor) -> Tensor:
        x = x.contiguous()
        movement = _root(x - x.mean(3, keepdim=True), self.KNEE)
        return functional.pad(movement.movedim(1, -1).flatten(1), (self.place, 0))


def _root(x: Tensor, knee: float) -> Tensor:
    """A signed square root that is straight near 0. A microcontroller has an instruction for it."""
    return x * (x.abs() + knee).rsqrt()
