"""The rounding that makes a layer int8. Gradients pass through it unchanged, so a tree can train with it.

Weights have one scale for each output. A tree that is trained for int8 has fixed scales for its layers'
inputs too, as `lowered/fixed_point.py` describes. In any other, an input's scale follows its largest value,
which needs no data, and scales and biases are stored as bfloat16.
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


def power_of_two_scales(weight: Tensor, least: Tensor) -> Tensor:
    """Return the finest steps, not under `least`, that clip none of an output's weights."""
    needed = torch.maximum(weight.detach().flatten(1).abs().amax(1) / LEVELS, least)
    # Two libraries' logarithms may differ in the last bit, so the comparison has the last word.
    nearest = torch.exp2(needed.clamp(min=SMALLEST_RANGE).log2().round())
    return torch.where(nearest < needed, 2 * nearest, nearest)


def round_weight(weight: Tensor, scales: Tensor) -> Tensor:
    scales = scales.view(-1, *[1] * (weight.ndim - 1))
    return straight_through(weight, (weight.detach() / scales).round().clamp(-LEVELS, LEVELS) * scales)


def round_bias(bias: Tensor) -> Tensor:
    return straight_through(bias, _as_bfloat16(bias.detach()))


def round_inputs(x: Tensor) -> Tensor:
    """Each of the inputs [N, ...] by itself, so that an answer never depends on the rest of a batch."""
    values = x.detach().float()
    largest = values.abs().amax(tuple(range(1, x.ndim)), keepdim=True).clamp(min=SMALLEST_RANGE)
    steps = (values * (LEVELS / largest) + ROUNDING_SHIFT).floor() - int(ROUNDING_SHIFT)
    return straight_through(x, steps * (largest / LEVELS))


def _as_bfloat16(values: Tensor) -> Tensor:
    return values.to(torch.bfloat16).float()


def straight_through(exact: Tensor, rounded: Tensor) -> Tensor:
    return rounded + (exact - exact.detach()) if exact.requires_grad else rounded
