"""Pieces that the modules for signals share."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ant_nas.model.costs.macs import OwnMacs
from ant_nas.model.lowered.operations import Keep, Operation
from ant_nas.model.lowered.signals import MeanMax
from ant_nas.model.modules.layers import at_least, grid_average
from ant_nas.model.modules.registry import Shape


class Fixed(nn.Module, OwnMacs):
    """An operation that has nothing to learn, as a layer."""

    def __init__(self, operation: Operation, n_macs: int = 0) -> None:
        super().__init__()
        self._operation = operation
        self.n_macs = n_macs
        for name, constant in operation.constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        with _in_full_precision(x.device):
            return self.lowered()(x)

    def lowered(self) -> Operation:
        """Return the operation, with its constants on the layer's device."""
        return replace(self._operation, **dict(self.named_buffers()))


class Beside(nn.Module):
    """Adds what an operation sets aside of its input to what some layers make of that input."""

    def __init__(self, keep: Keep, *layers: nn.Module) -> None:
        super().__init__()
        self.keep = keep
        self.branch = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.keep.aside(x)


def window_of(shape: Shape) -> tuple[int, int]:
    """Return the channels and the length of a signal's map."""
    if len(shape) != 3 or shape[1] != 1:
        raise ValueError("it needs signals. See --window.")
    return shape[0], shape[2]


def over_time(shape: Shape, width: int, kernel: int, stride: int) -> tuple[list[nn.Module], Shape]:
    """Return a temporal convolution with its batch norm and ReLU, and the shape that it gives."""
    at_least(1, width=width, kernel=kernel)
    n_channels, length = window_of(shape)
    kernel = min(kernel, 2 * length - 1)  # Further taps would only ever see the padding.
    padding = kernel // 2
    convolution = nn.Conv2d(n_channels, width, (1, kernel), (1, stride), (0, padding), bias=False)
    n_positions = (length + 2 * padding - kernel) // stride + 1
    return [convolution, nn.BatchNorm2d(width), nn.ReLU()], (width, 1, n_positions)


def fully_connected(n_features: int, width: int) -> list[nn.Module]:
    at_least(1, width=width)
    return [nn.Linear(n_features, width, bias=False), nn.BatchNorm1d(width), nn.ReLU()]


def summary_of(shape: Shape, segments: int) -> tuple[nn.Module, int]:
    """Return a layer that turns a signal's map into a vector, and the vector's length."""
    at_least(1, segments=segments)
    n_channels, length = window_of(shape)
    if segments == 1 and length > 1:
        return Fixed(MeanMax()), 2 * n_channels
    return grid_average(shape, segments)


def _in_full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 has too few digits for a spectrum. Outside autocast this adds nothing to a traced graph."""
    if device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
