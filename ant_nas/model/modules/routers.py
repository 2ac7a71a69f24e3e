"""The built-in routers. Each gives the logit of going left."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ant_nas.model.lowered import operations
from ant_nas.model.modules import registry, solvers
from ant_nas.model.modules.layers import GlobalAverage, at_least, convolution, n_channels_of, perceptron
from ant_nas.model.modules.registry import Shape, register_router

MARGIN = "exit_margin"


@register_router("linear")
def linear(shape: Shape) -> nn.Module:
    """A linear function of all the features."""
    return solvers.linear(shape, 1)


@register_router("axis")
def axis(shape: Shape) -> nn.Module:
    """A soft threshold on one feature, which training chooses."""
    return _Stump(math.prod(shape))


@register_router("gap")
def gap(shape: Shape, *, grid: int = 1) -> nn.Module:
    """Average pooling, globally or to `grid` cells a side, then a linear function."""
    return solvers.gap(shape, 1, grid=grid)


@register_router("mlp")
def mlp(shape: Shape, *, width: int = 32, layers: int = 1, activation: str = "relu") -> nn.Module:
    """A perceptron with `layers` hidden layers."""
    return perceptron(shape, 1, width, layers, activation)


@register_router("conv")
def conv(
    shape: Shape,
    *,
    width: int = 16,
    kernel: int = 3,
    layers: int = 1,
    dense_layers: int = 1,
    batch_norm: bool = True,
) -> nn.Module:
    """`layers` convolutions, global average pooling, then `dense_layers` fully connected layers."""
    at_least(1, layers=layers, dense_layers=dense_layers)
    network = nn.Sequential()
    for n_channels in [n_channels_of(shape)] + [width] * (layers - 1):
        network.extend(convolution(n_channels, width, kernel, batch_norm, "relu"))
    network.append(GlobalAverage())
    return network.extend(perceptron((width,), 1, width // 2 + 1, dense_layers - 1, "relu"))


@register_router(MARGIN)
def margin(shape: Shape, *, solver: dict[str, Any] | None = None, n_classes: int = 2) -> nn.Module:
    """An exit's router, which growth places: it goes left if a copy of the solver there is sure enough."""
    options = dict(solver or {"name": "linear"})
    classifier = registry.factory("solver", options.pop("name"))(shape, n_classes, **options)
    return nn.Sequential(classifier, Margin())


class Margin(nn.Module, operations.Lowerable):
    """In training every row goes both ways, so that a stage is ready for any threshold."""

    TRAINING_LOGIT = -0.7
    """A third of the loss that reaches an exit is its own."""

    threshold: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("threshold", torch.zeros(1))

    def forward(self, logits: Tensor) -> Tensor:
        if self.training:
            return logits.new_full((len(logits), 1), self.TRAINING_LOGIT)
        return self.lowered()(logits)

    def lowered(self) -> operations.Operation:
        return operations.Margin(self.threshold)


class _Stump(nn.Module, operations.Lowerable):
    """Each feature has a threshold and a vote. Training mixes them by their votes; inference asks the winner.

    The hardened loss is linear in the router's probability, so it drives all votes to one feature.
    """

    VOTE_GAIN = 20.0
    SLOPE_GAIN = 4.0
    """These let the votes settle, and the threshold sharpen, within one candidate's training."""

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.votes = nn.Parameter(torch.zeros(n_features))
        self.slope = nn.Parameter(0.05 * torch.randn(n_features))
        self.threshold = nn.Parameter(torch.zeros(n_features))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return self.lowered()(x.flatten(1))
        logits = self.SLOPE_GAIN * self.slope * (x.flatten(1) - self.threshold)
        votes = self.VOTE_GAIN * self.votes
        left, right = ((votes + logsigmoid(side)).logsumexp(1, keepdim=True) for side in (logits, -logits))
        return left - right

    def lowered(self) -> operations.Operation:
        winner = self.votes.argmax(0, keepdim=True)
        return operations.Stump(winner, self.SLOPE_GAIN * self.slope[winner], self.threshold[winner])
