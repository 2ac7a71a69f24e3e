"""The probability of reaching every leaf at once, as a sum of logarithms over the turns of its path."""

from collections.abc import Collection, Iterable

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from ant_nas.model.nodes import NodePath


def log_sides(logits: Tensor) -> Tensor:
    """From logits [B, N], the log-probabilities [1 + 2B, N] of no turn, each left turn and each right one."""
    return pad(logsigmoid(torch.cat([logits, -logits])), (0, 0, 1, 0))


def turn_table(branches: Collection[NodePath], leaves: Iterable[NodePath]) -> list[list[int]]:
    """For each level and each leaf, the row of `log_sides` that its path takes there."""
    sides = ["", *(path + turn for turn in "LR" for path in branches)]
    rows = {side: n for n, side in enumerate(sides)}
    paths = list(leaves)
    levels = range(max(map(len, paths)))
    return [[rows[path[: n + 1]] if n < len(path) else 0 for path in paths] for n in levels]
