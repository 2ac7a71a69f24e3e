"""Keeping windows that overlap in one split, where the user has named no groups."""

import math

import numpy as np

from ant_nas.data.examples import Blocks
from ant_nas.data.signals.windowing import Windowing

_BLOCKS_A_CLASS = 10
"""So many give the test two blocks of each class, and validation one or two."""
_LEAST_BLOCKS = 30
"""With few classes, or a quantity, there are still so many in all."""
_LEAST_WINDOWS = 3
"""A block is at least so many windows long, end to end, so that its border costs at most a third of it."""


def blocks_of(
    recordings: np.ndarray, starts: np.ndarray, classes: np.ndarray, windowing: Windowing
) -> Blocks | None:
    """Deal windows, in their order, into blocks. `classes` is -1 for a window that has no target.

    A run of labelled windows stays whole unless its class has too few runs to fill the splits.
    """
    labelled = np.flatnonzero(classes >= 0)
    reach = max(windowing.window - 1, windowing.hop)
    follows = (np.diff(recordings[labelled]) == 0) & (np.diff(starts[labelled]) <= reach)
    if not follows.any():
        return None
    sizes = np.bincount(classes[labelled])
    n_blocks = max(_BLOCKS_A_CLASS, _LEAST_BLOCKS / np.count_nonzero(sizes))
    least = _LEAST_WINDOWS * math.ceil(windowing.window / windowing.hop)

    numbers = np.zeros(len(starts), np.int64)
    straddles = np.zeros(len(starts), bool)
    number = 0
    for run in np.split(labelled, np.flatnonzero(~follows) + 1):
        size = max(least, sizes[classes[run]].mean() / n_blocks)
        end = -math.inf
        for block in np.array_split(run, max(1, round(len(run) / size))):
            numbers[block] = number
            straddles[block] = starts[block] < end
            end = starts[block[-1]] + windowing.window
            number += 1
    return Blocks(numbers, straddles)
