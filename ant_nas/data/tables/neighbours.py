"""Near neighbours, at a cost that is nearly linear in the rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

_BLOCK_ROWS = 4096


def near_neighbours(x: Tensor, n_neighbours: int) -> Tensor:
    """The positions [N, n_neighbours] of other rows of `x` [N, F] that are near each row.

    They are the nearest within a block of similar rows, and so exact for a table that is one block.
    """
    neighbours = torch.empty(len(x), n_neighbours, dtype=torch.long)
    for block in _blocks(x, torch.arange(len(x))):
        distances = torch.cdist(x[block], x[block]).fill_diagonal_(torch.inf)
        neighbours[block] = block[distances.topk(n_neighbours, largest=False).indices]
    return neighbours


def _blocks(x: Tensor, positions: Tensor) -> Iterator[Tensor]:
    """Halve the rows along their first principal component, until the pieces are small enough."""
    if len(positions) <= _BLOCK_ROWS:
        yield positions
        return
    sample = x[positions[torch.randint(len(positions), (_BLOCK_ROWS,))]]
    direction = torch.pca_lowrank(sample, q=1)[2][:, 0]
    for half in positions[(x[positions] @ direction).argsort()].chunk(2):
        yield from _blocks(x, half)
