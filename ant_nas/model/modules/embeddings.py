"""Learned curves of single features, with which a small network can draw sharp thresholds.

Each kind of curve maps [N, F] to [N, F × (size + 1)].
"""

import math

import torch
from torch import Tensor, nn

from ant_nas.model.lowered import operations


class Gated(nn.Module):
    """It has a gate for each feature, on which the loss puts a price."""

    GAIN = 3.0
    """Lets a gate close within a short schedule."""

    gate: nn.Parameter

    def openness(self) -> Tensor:
        """The sum of the gates, which starts as the number of features."""
        return self.GAIN * self.gate.abs().sum()


class Gates(Gated):
    """Scales the weights [F, width] of features that have no curves."""

    ROW_GAIN = 3.0
    """A feature with curves has about three weights for each unit, and one without must learn as fast.

    On four tables with many categories, 1 underfitted in a few hundred steps and 8 overfitted the small ones.
    """

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.full((n_features, 1), 1 / self.GAIN))

    def forward(self, rows: Tensor) -> Tensor:
        return rows * (self.ROW_GAIN * self.GAIN * self.gate)


class Ramps(Gated, operations.Lowerable):
    """Each curve is a weighted sum of soft steps, and each feature has a gate that can shut it out."""

    N_STEPS = 8
    SLOPE = 3.0

    def __init__(self, n_features: int, size: int) -> None:
        super().__init__()
        quantiles = torch.special.ndtri((torch.arange(self.N_STEPS) + 0.5) / self.N_STEPS)
        self.gate = nn.Parameter(torch.full((n_features, 1, 1), 1 / self.GAIN))
        self.slope = nn.Parameter(torch.full((n_features, self.N_STEPS, 1), self.SLOPE))
        self.offset = nn.Parameter(-self.slope.detach() * quantiles.unsqueeze(1))
        self.mix = nn.Parameter(torch.randn(n_features, size, self.N_STEPS) / math.sqrt(self.N_STEPS))

    def forward(self, x: Tensor) -> Tensor:
        return self.lowered()(x.flatten(1))

    def lowered(self) -> operations.Operation:
        return operations.Ramps(self.GAIN * self.gate, self.slope, self.offset, self.mix)


class Waves(nn.Module, operations.Lowerable):
    """Each curve is a weighted sum of cosines."""

    def __init__(self, n_features: int, size: int, frequency: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(n_features))
        self.frequency = nn.Parameter(torch.randn(n_features, 1, 2 * size) * frequency)
        self.phase = nn.Parameter(torch.rand(n_features, 1, 2 * size) * math.tau)
        self.mix = nn.Parameter(torch.randn(n_features, 2 * size, size) / math.sqrt(2 * size))

    def forward(self, x: Tensor) -> Tensor:
        return self.lowered()(x.flatten(1))

    def lowered(self) -> operations.Operation:
        return operations.Waves(self.gain, self.frequency, self.phase, self.mix)
