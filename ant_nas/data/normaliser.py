"""The last step of preprocessing, which runs on each batch and is part of exported graphs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    center: Tensor
    scale: Tensor

    def __init__(self, center: Sequence[float], scale: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("center", torch.tensor(center, dtype=torch.float32))
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))


class ImageNormaliser(Normaliser):
    """Pixels [N, H, W, C] to standardised [N, C, H, W], which is channels-last in memory."""

    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.center) / self.scale).permute(0, 3, 1, 2)


class TableNormaliser(Normaliser):
    """Standardises features [N, F], puts missing ones at the center, and bends outliers into ±LIMIT."""

    LIMIT = 4.0

    def forward(self, features: Tensor) -> Tensor:
        z = (features - self.center) / self.scale
        z = torch.where(z.isnan(), 0.0, z).clamp(-1e6, 1e6)
        return z * torch.rsqrt(1 + (z / self.LIMIT).square())
