"""Whether mirrored images could pass for real ones, so that flips are a safe augmentation."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ant_nas.data.rows import Rows

_MOST_IMAGES = 2_000
_SIDE = 24
_N_DIRECTIONS = 8
_GRIDS = (1, 3)
"""One cell sees which way edges face wherever they lie, and several see where they lie."""
_MAX_SHARE_TOLD = 0.62
_MAX_SHARE_TOLD_IN_A_CLASS = 0.8
"""Of symmetric images, half are told from their mirrors by chance. More than these shares rules flips out."""
_MIN_CLASS_SIZE = 30


def is_mirror_symmetric(rows: Rows) -> bool:
    """A two-sample test: can the other images of its class tell an image from its mirror?

    They can for digits and signs, and cannot for most photographs. A quantity may depend on the side, as a
    steering angle does, so images for regression never count as symmetric.
    """
    if rows.y.is_floating_point():
        return False
    rows = rows.thinned(_MOST_IMAGES)
    x = torch.cat([_small_and_grey(rows.x(chunk)) for chunk in rows.chunks()])
    class_sizes = torch.bincount(rows.y)
    for grid in _GRIDS:
        is_told = _is_told_from_mirror(_edges(x, grid) - _edges(x.flip(3), grid), rows.y)
        by_class = torch.bincount(rows.y, is_told) / class_sizes.clamp(min=1)
        standard_error = 0.5 / math.sqrt(len(x))
        if is_told.mean() + standard_error > _MAX_SHARE_TOLD:
            return False
        if (by_class[class_sizes >= _MIN_CLASS_SIZE] > _MAX_SHARE_TOLD_IN_A_CLASS).any():
            return False
    return True


def _small_and_grey(x: Tensor) -> Tensor:
    return functional.interpolate(x.mean(1, keepdim=True), (_SIDE, _SIDE), mode="bilinear", antialias=True)


def _edges(x: Tensor, grid: int) -> Tensor:
    """A histogram of the gradients' directions in each cell."""
    down, across = torch.gradient(x, dim=(2, 3))
    angles = torch.arange(_N_DIRECTIONS).view(1, -1, 1, 1) * math.tau / _N_DIRECTIONS
    strengths = (across * angles.cos() + down * angles.sin()).relu().square()
    return functional.adaptive_avg_pool2d(strengths, grid).sqrt().flatten(1)


def _is_told_from_mirror(differences: Tensor, classes: Tensor) -> Tensor:
    """1 where an image leans the way that the rest of its class does, and a half where nothing is known."""
    differences = differences / differences.square().mean(0).sqrt().clamp(min=1e-4)
    totals = differences.new_zeros(int(classes.max()) + 1, differences.shape[1])
    others = totals.index_add(0, classes, differences)[classes] - differences
    return ((differences * others).sum(1).sign() + 1) / 2
