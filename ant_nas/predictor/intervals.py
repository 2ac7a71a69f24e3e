"""Quantiles of a mixture of Gaussians."""

import torch
from torch import Tensor

from ant_nas.model.mixture import Mixture


def quantile(mixture: Mixture, level: float) -> Tensor:
    """The value [N, T] below which each target falls with probability `level`, found by bisection."""
    mean, log_variance = mixture.outputs.double().chunk(2, dim=-1)
    deviation = (log_variance / 2).exp()
    weights = mixture.log_reach.double().softmax(1).unsqueeze(2)
    of_leaves = mean + deviation * torch.special.ndtri(torch.tensor(level, dtype=torch.float64))
    low = of_leaves.amin(1)
    high = of_leaves.amax(1)
    for _ in range(40):
        middle = (low + high) / 2
        is_below = (weights * torch.special.ndtr((middle.unsqueeze(1) - mean) / deviation)).sum(1) < level
        low = torch.where(is_below, middle, low)
        high = torch.where(is_below, high, middle)
    return (low + high) / 2
