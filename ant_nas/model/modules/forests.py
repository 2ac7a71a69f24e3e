"""Sums of decision trees, as tensors. A teacher stores them without a pickle, and labels rows with them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag


class Trees(nn.Module):
    """A sum of binary decision trees of any shape, [N, F] to [1, N, K].

    Nodes are numbered through all the trees. A branch's right child follows its left one, and a leaf is its
    own left child, with a threshold that no row exceeds.
    """

    PAIRS_AT_ONCE = 2**16
    """So many pairs of a row and a tree descend together, and stay in the cache."""
    LEVELS_AT_ONCE = 4
    """Setting aside the pairs that have arrived costs about as much as two levels."""

    roots: Tensor
    features: Tensor
    thresholds: Tensor
    lefts: Tensor
    answer_of: Tensor
    """The row of `answers` for each leaf. Pure leaves of one class share theirs."""

    def __init__(
        self, n_features: int, n_outputs: int, *, trees: int, nodes: int, answers: int, votes: bool = False
    ) -> None:
        """With `votes`, the sum is of class probabilities, and the output is its logarithm."""
        super().__init__()
        self.votes = votes
        self.register_buffer("roots", torch.zeros(trees, dtype=torch.int32))
        self.register_buffer("features", torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer("thresholds", torch.full((nodes,), torch.finfo(torch.float32).max))
        self.register_buffer("lefts", torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer("answer_of", torch.zeros(nodes, dtype=torch.int32))
        self.answers = nn.Parameter(torch.zeros(answers, n_outputs))

    def forward(self, x: Tensor) -> Tensor:
        groups = self.roots.split(max(1, self.PAIRS_AT_ONCE // max(1, len(x))))
        total = torch.stack([self._sum(x.contiguous(), roots) for roots in groups]).sum(0, keepdim=True)
        return total.clamp(min=1e-8).log() if self.votes else total

    def _sum(self, x: Tensor, roots: Tensor) -> Tensor:
        n_rows, n_features = x.shape
        cells = x.flatten()
        leaves = roots.repeat_interleave(n_rows)
        nodes = leaves
        pairs = torch.arange(len(nodes), device=x.device)
        starts = (torch.arange(n_rows, dtype=torch.int32, device=x.device) * n_features).repeat(len(roots))
        while len(pairs):
            for _ in range(self.LEVELS_AT_ONCE):
                asked = cells.index_select(0, starts + self.features.index_select(0, nodes))
                nodes = self.lefts.index_select(0, nodes) + (asked > self.thresholds.index_select(0, nodes))
            leaves.index_copy_(0, pairs, nodes)
            # A child always comes after its parent, so even damaged weights cannot loop.
            going_on = (self.lefts.index_select(0, nodes) > nodes).nonzero().flatten()
            pairs, nodes, starts = (each.index_select(0, going_on) for each in (pairs, nodes, starts))
        reached = self.answer_of.index_select(0, leaves).view(len(roots), n_rows)
        return embedding_bag(reached.T.contiguous(), self.answers, mode="sum")


class Forest(nn.Module):
    """A sum of oblivious decision trees, [N, F] to [1, N, K]. Such a tree asks one question a level.

    Teachers of formats 1 and 2 have these.
    """

    TREES_AT_ONCE = 128

    features: Tensor
    thresholds: Tensor

    def __init__(self, n_features: int, n_outputs: int, *, trees: int, depth: int) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(depth, trees, dtype=torch.long))
        self.register_buffer("thresholds", torch.zeros(depth, trees, 1))
        self.values = nn.Parameter(torch.zeros(trees, 2**depth, n_outputs))
        self.bias = nn.Parameter(torch.zeros(1, 1, n_outputs))

    def forward(self, x: Tensor) -> Tensor:
        columns = x.T.contiguous()
        total: Tensor = self.bias
        for start in range(0, len(self.values), self.TREES_AT_ONCE):
            total = total + self._sum(columns, slice(start, start + self.TREES_AT_ONCE))
        return total

    def _sum(self, columns: Tensor, trees: slice) -> Tensor:
        values = self.values[trees]
        leaves = torch.arange(len(values), dtype=torch.int16, device=columns.device).unsqueeze(1)
        for features, thresholds in zip(self.features[:, trees], self.thresholds[:, trees], strict=True):
            leaves = 2 * leaves + (columns.index_select(0, features) > thresholds)
        return embedding_bag(leaves.T.int().contiguous(), values.flatten(0, 1), mode="sum")
