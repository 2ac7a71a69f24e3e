"""Pieces that the built-in routers, transformers and solvers share."""

import math

from torch import Tensor, nn

from ant_nas.common.errors import suggest
from ant_nas.model.modules.registry import Shape

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "tanh": nn.Tanh}


class GlobalAverage(nn.Module):
    """[N, C, H, W] to [N, C]; vectors pass unchanged."""

    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3)) if x.ndim == 4 else x


class Residual(nn.Module):
    """Adds its input to what some layers make of it. They hold no `Residual` themselves."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


def grid_average(shape: Shape, grid: int) -> tuple[nn.Module, int]:
    """A module that averages a map down to at most `grid` cells a side and flattens it, and its width."""
    at_least(1, grid=grid)
    if len(shape) != 3 or grid == 1:
        return GlobalAverage(), shape[0]
    if max(shape[1:]) <= grid:
        return nn.Flatten(), math.prod(shape)
    _, height, width = shape
    rows = min(grid, height)
    columns = min(grid, width)
    stride = (height // rows, width // columns)
    pool = nn.AvgPool2d((stride[0] + height % rows, stride[1] + width % columns), stride)
    return nn.Sequential(pool, nn.Flatten()), shape[0] * rows * columns


def nonlinearity(name: str) -> nn.Module:
    if name not in ACTIVATIONS:
        raise ValueError(f"there is no activation named {name!r}. {suggest(name, ACTIVATIONS)}")
    return ACTIVATIONS[name]()


def at_least(minimum: int, **values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, int) or isinstance(value, bool) or value < minimum:
            raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")


def max_pool(shape: Shape) -> list[nn.Module]:
    """A 2×2 max-pool, less the sides that are too short to halve."""
    if len(shape) != 3 or max(shape[1:]) < 2:
        return []
    return [nn.MaxPool2d((min(2, shape[1]), min(2, shape[2])))]


def convolution(
    n_channels: int, width: int, kernel: int, batch_norm: bool, activation: str, stride: int = 1
) -> list[nn.Module]:
    at_least(1, width=width, kernel=kernel)
    return [
        nn.Conv2d(n_channels, width, kernel, stride, padding=kernel // 2, bias=not batch_norm),
        *([nn.BatchNorm2d(width)] if batch_norm else []),
        nonlinearity(activation),
    ]


def separable_convolution(
    n_channels: int, width: int, kernel: int, batch_norm: bool, activation: str, stride: int = 1
) -> list[nn.Module]:
    """Each channel is filtered by itself, and a 1×1 convolution mixes them, as in Chollet's Xception."""
    at_least(1, kernel=kernel)
    filters = nn.Conv2d(n_channels, n_channels, kernel, stride, kernel // 2, groups=n_channels, bias=False)
    return [filters, *convolution(n_channels, width, 1, batch_norm, activation)]


def n_channels_of(shape: Shape) -> int:
    if len(shape) != 3:
        raise ValueError("it needs images. For feature vectors use a dense, linear or mlp module.")
    return shape[0]


def perceptron(shape: Shape, n_outputs: int, width: int, layers: int, activation: str) -> nn.Sequential:
    """Flatten, then `layers` hidden layers, then a linear output."""
    at_least(1, width=width)
    at_least(0, layers=layers)
    network = nn.Sequential(nn.Flatten())
    n_inputs = math.prod(shape)
    for _ in range(layers):
        network.extend([nn.Linear(n_inputs, width), nonlinearity(activation)])
        n_inputs = width
    return network.append(nn.Linear(n_inputs, n_outputs))
