"""The built-in solvers. Each gives class logits or the targets' means."""

import math

import torch
from torch import Tensor, nn

from ant_nas.model.lowered import operations
from ant_nas.model.modules.layers import grid_average, perceptron
from ant_nas.model.modules.registry import Shape, register_solver


@register_solver("constant")
def constant(shape: Shape, n_outputs: int) -> nn.Module:
    """One answer for every input."""
    return _Constant(n_outputs)


@register_solver("linear")
def linear(shape: Shape, n_outputs: int) -> nn.Module:
    """A linear function of all the features."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), n_outputs))


@register_solver("gap")
def gap(shape: Shape, n_outputs: int, *, grid: int = 1) -> nn.Module:
    """Average pooling, globally or to `grid` cells a side, then a linear function."""
    average, n_features = grid_average(shape, grid)
    return nn.Sequential(average, nn.Linear(n_features, n_outputs))


@register_solver("mlp")
def mlp(
    shape: Shape, n_outputs: int, *, width: int = 64, layers: int = 1, activation: str = "relu"
) -> nn.Module:
    """A perceptron with `layers` hidden layers."""
    return perceptron(shape, n_outputs, width, layers, activation)


class _Constant(nn.Module, operations.Lowerable):
    GAIN = 8.0
    """Adam moves a parameter by about the learning rate a step; a logit has further to go."""

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.answer = nn.Parameter(0.01 * torch.randn(n_outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.lowered()(x)

    def lowered(self) -> operations.Operation:
        return operations.Constant(self.GAIN * self.answer)
