"""Everything that one tree does with each row: the material of explanations and pictures."""

import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.model.mixture import Mixture
from ant_nas.model.nodes import Branch, NodePath
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import scan


def node_name(path: NodePath) -> str:
    return path or "root"


@dataclass(frozen=True)
class Trace:
    tree: Tree
    mixture: Mixture
    leaf: np.ndarray
    """The leaf that single-path inference takes, counted from the left, [N]."""

    @classmethod
    def of(cls, tree: Tree, rows: Rows) -> Self:
        fast = packed(tree)

        def step(x: Tensor, _: Tensor) -> list[Tensor]:
            return [*fast(x), fast.root.route(x)[0] if tree.depth else x.new_zeros(len(x), dtype=torch.long)]

        log_reach, outputs, leaf = (values.cpu() for values in scan([fast], rows, step, "multi"))
        return cls(tree, Mixture(log_reach, outputs), leaf.numpy())

    @cached_property
    def leaves(self) -> list[NodePath]:
        return list(self.tree.leaves())

    @property
    def branches(self) -> list[NodePath]:
        return [path for path, node in self.tree.root.walk() if isinstance(node, Branch)]

    @cached_property
    def answers(self) -> Tensor:
        """What each leaf says: class probabilities or standardised means, [N, L, n_outputs]."""
        return self.tree.likelihood.expectation(self.mixture.outputs)

    def at(self, values: Tensor, leaf: np.ndarray | None = None) -> Tensor:
        """Of values [N, L, ...], each row's at one leaf: by default the one that it takes."""
        return values[torch.arange(len(values)), torch.from_numpy(self.leaf if leaf is None else leaf)]

    def under(self, path: NodePath) -> np.ndarray:
        """Which leaves are at or below a node, bool [L]."""
        first, last = (bisect.bisect_left(self.leaves, path + end) for end in ("", "S"))  # L < R < S
        is_under = np.zeros(len(self.leaves), dtype=bool)
        is_under[first:last] = True
        return is_under

    def passes(self, path: NodePath) -> np.ndarray:
        """Which rows pass through a node, bool [N]."""
        return self.under(path)[self.leaf]

    def left_probability(self, branch: NodePath) -> np.ndarray:
        """A router's output for each row, whether or not the row comes its way, [N]."""
        left, right = (
            self.mixture.log_reach[:, self.under(branch + turn)].double().logsumexp(1) for turn in "LR"
        )
        return (left - right).sigmoid().numpy()

    def hits(self, y: Tensor) -> np.ndarray:
        """Which leaves are right about each row, bool [N, L]."""
        return self.tree.likelihood.hits(self.mixture.outputs, self.at(self.mixture.outputs), y).numpy()
