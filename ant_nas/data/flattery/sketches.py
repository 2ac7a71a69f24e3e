"""A few numbers for each input, whose distances say which inputs are alike."""

import math

import torch
from torch import Tensor

from ant_nas.data.rows import Rows

_MAX_VALUES = 256
"""A grid of so many samples still tells images apart, and is cheap to take of a whole data set."""


def sketch_width(rows: Rows) -> int:
    return _sampled(rows.inputs[:1]).numel()


def sketch(rows: Rows) -> Tensor:
    """Return [N, F]: a table's standardised features, or an even grid of any other input's values."""
    if rows.inputs.ndim == 2:
        return rows.x(torch.arange(len(rows)))
    return _sampled(rows.inputs)[rows.index].flatten(1).float()


def _sampled(inputs: Tensor) -> Tensor:
    """Return a view with a stride along each axis between the rows and the channels."""
    if not (n_axes := sum(length > 1 for length in inputs.shape[1:-1])):
        return inputs
    side = (_MAX_VALUES / inputs.shape[-1]) ** (1 / n_axes)
    strides = [slice(None, None, math.ceil(length / side)) for length in inputs.shape[1:-1]]
    return inputs[:, *strides]
