"""What one tree does with each row: the material of explanations and pictures."""

import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.model.likelihoods import Categorical
from ant_nas.model.nodes import Branch, NodePath
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import scan


def node_name(path: NodePath) -> str:
    return path or "root"


@dataclass(frozen=True)
class Trace:
    """It keeps a few numbers for each row and leaf. Every leaf's whole answer exists for one batch only."""

    tree: Tree
    leaf: np.ndarray
    """The leaf that single-path inference takes, counted from the left, [N]."""
    log_reach: Tensor
    """[N, L]"""
    predictions: np.ndarray
    """What each leaf says: the class that it decides on [N, L], or its standardised means [N, L, T]."""
    answers: np.ndarray
    """The class probabilities [N, C], or the standardised means [N, T], at each row's own leaf."""
    confidence: np.ndarray
    """For classes, the probability of each prediction, [N, L]."""
    errors: np.ndarray
    """Each leaf's error, [N, L]. This and the rest mean something only for rows that have a target."""
    hits: np.ndarray
    """Which leaves are right, bool [N, L]."""
    log_joint: np.ndarray
    """The log-probability of taking the row's own leaf and there giving its target, [N]."""

    @classmethod
    def of(cls, tree: Tree, rows: Rows) -> Self:
        fast = packed(tree)
        likelihood = tree.likelihood
        paths = list(tree.leaves())
        is_cheap = len(tree.in_shape) == 1  # a second pass over images, to route them, would not be

        def step(x: Tensor, y: Tensor) -> list[Tensor]:
            log_reach, outputs = fast(x)
            leaf = fast.root.route(x)[0] if is_cheap and len(paths) > 1 else _likelier_leaf(log_reach, paths)
            own = torch.arange(len(x), device=x.device), leaf
            answers = likelihood.expectation(outputs)
            if isinstance(likelihood, Categorical):
                classes = likelihood.decide(answers)
                predictions = classes.int()
                confidence = answers.gather(-1, classes.unsqueeze(-1)).squeeze(-1)
            else:
                predictions = answers.clone()
                confidence = torch.ones_like(log_reach)
            return [
                leaf,
                log_reach,
                predictions,
                answers[own],
                confidence,
                likelihood.errors(answers, y.unsqueeze(1)).float(),
                likelihood.hits(outputs, outputs[own], y),
                log_reach[own] + likelihood.log_prob(outputs[own].unsqueeze(1), y).squeeze(1),
            ]

        leaf, log_reach, *others = (values.cpu() for values in scan([fast], rows, step, "multi"))
        return cls(tree, leaf.numpy(), log_reach, *(values.numpy() for values in others))

    @cached_property
    def leaves(self) -> list[NodePath]:
        return list(self.tree.leaves())

    @property
    def branches(self) -> list[NodePath]:
        return [path for path, node in self.tree.root.walk() if isinstance(node, Branch)]

    @property
    def least_likely(self) -> np.ndarray:
        """The leaf that each row is least likely to reach, [N]."""
        return self.log_reach.argmin(1).numpy()

    def at(self, values: np.ndarray, leaf: np.ndarray | None = None) -> np.ndarray:
        """Of values [N, L, ...], each row's at one leaf: by default the one that it takes."""
        return values[np.arange(len(values)), self.leaf if leaf is None else leaf]

    def under(self, path: NodePath) -> slice:
        """The leaves at or below a node."""
        return _under(self.leaves, path)

    def passes(self, path: NodePath) -> np.ndarray:
        """Which rows pass through a node, bool [N]."""
        under = self.under(path)
        return (under.start <= self.leaf) & (self.leaf < under.stop)

    def left_probability(self, branch: NodePath) -> np.ndarray:
        """A router's output for each row that passes through it."""
        here = torch.from_numpy(self.passes(branch))
        left, right = (self.log_reach[here, self.under(branch + turn)].double().logsumexp(1) for turn in "LR")
        return (left - right).sigmoid().numpy()


def _under(leaves: list[NodePath], path: NodePath) -> slice:
    return slice(*(bisect.bisect_left(leaves, path + end) for end in ("", "S")))  # L < R < S


def _likelier_leaf(log_reach: Tensor, leaves: list[NodePath], path: NodePath = "") -> Tensor:
    """The leaf [N] that the likelier turns lead to from a node. A tie goes left."""
    under = _under(leaves, path)
    if leaves[under.start] == path:
        return log_reach.new_full((len(log_reach),), under.start, dtype=torch.long)
    left, right = (log_reach[:, _under(leaves, path + turn)].logsumexp(1) for turn in "LR")
    on_left, on_right = (_likelier_leaf(log_reach, leaves, path + turn) for turn in "LR")
    return torch.where(left >= right, on_left, on_right)
