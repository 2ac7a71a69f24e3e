"""The rounding that makes a layer int8. Gradients pass through it unchanged, so a tree can train with it.

Weights have one scale for each output, and a layer's input has one that follows its largest value. So no
range has to be calibrated, and no input is ever clipped. Scales and biases are stored as bfloat16.
"""

from typing import Literal, get_args

import torch
from torch import Tensor

Precision = Literal["float32", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

LEVELS = 127
SMALLEST_RANGE = 1e-20
"""What the largest of some values counts as, if they are all zero."""
ROUNDING_SHIFT = 128.5
"""With this added, a value is positive, and truncating rounds it. Every target can do that quickly."""


def weight_scales(weight: Tensor) -> Tensor:
    """The value of one step for each output: [outputs] for a weight [outputs, ...]."""
    largest = weight.detach().flatten(1).abs().amax(1).clamp(min=SMALLEST_RANGE)
    return _as_bfloat16(largest / LEVELS)


def round_weight(weight: Tensor, scales: Tensor) -> Tensor:
    scales = scales.view(-1, *[1] * (weight.ndim - 1))
    return _straight_through(weight, (weight.detach() / scales).round().clamp(-LEVELS, LEVELS) * scales)


def round_bias(bias: Tensor) -> Tensor:
    return _straight_through(bias, _as_bfloat16(bias.detach()))


def round_inputs(x: Tensor) -> Tensor:
    """Each of the inputs [N, ...] by itself, so that an answer never depends on the rest of a batch."""
    values = x.detach().float()
    largest = values.abs().amax(tuple(range(1, x.ndim)), keepdim=True).clamp(min=SMALLEST_RANGE)
    steps = (values * (LEVELS / largest) + ROUNDING_SHIFT).floor() - int(ROUNDING_SHIFT)
    return _straight_through(x, steps * (largest / LEVELS))


def _as_bfloat16(values: Tensor) -> Tensor:
    return values.to(torch.bfloat16).float()


def _straight_through(exact: Tensor, rounded: Tensor) -> Tensor:
    return rounded + (exact - exact.detach()) if exact.requires_grad else rounded
