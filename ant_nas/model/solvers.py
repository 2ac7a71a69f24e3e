"""The built-in solvers. Each gives class logits or the targets' means."""

import math

from torch import nn

from ant_nas.model.layers import GlobalAverage, perceptron
from ant_nas.model.registry import Shape, register_solver


@register_solver("linear")
def linear(shape: Shape, n_outputs: int) -> nn.Module:
    """A linear function of all the features."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), n_outputs))


@register_solver("gap")
def gap(shape: Shape, n_outputs: int) -> nn.Module:
    """Global average pooling, then a linear function."""
    return nn.Sequential(GlobalAverage(), nn.Linear(shape[0], n_outputs))


@register_solver("mlp")
def mlp(
    shape: Shape, n_outputs: int, *, width: int = 64, layers: int = 1, activation: str = "relu"
) -> nn.Module:
    """A perceptron with `layers` hidden layers."""
    return perceptron(shape, n_outputs, width, layers, activation)
