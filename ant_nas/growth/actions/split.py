"""Splitting a leaf: one or more levels of routers, and a solver below each side."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor

from ant_nas.growth.actions.action import Action, FeatureSampler, LeafContext, inherit
from ant_nas.growth.actions.deepen import Deepen
from ant_nas.growth.methods.leaf_view import LeafView
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.part import evaluating
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath
from ant_nas.model.packing import Pack

_INITIAL_SHARPNESS = 2.0
"""The standard deviation of a new router's logits."""
_MIN_ROWS_TO_START_ROUTERS = 512
_ROWS_TO_START_A_LEAF = 32
"""Each router starts at a median, which the deepest must still have the rows for."""
_LEVELS_APART = 3
"""Rival splits differ eightfold in their leaves, so that a few of them span all sizes."""


class Split(Action):
    name = "split"

    def propose(self, leaf: LeafContext) -> Mapping[str, Architecture]:
        levels = _most_levels(leaf)
        split = leaf.layout.split(leaf.site, levels) if levels else None
        if split is None:
            return {}
        splits = {"": split}
        if leaf.settings.experimental.packing:
            for depth in {*range(split.depth - _LEVELS_APART, 1, -_LEVELS_APART), 1} - {split.depth}:
                splits[f"{2**depth}"] = leaf.layout.balanced(depth)
        return dict(sorted(splits.items(), key=lambda item: -item[1].depth))

    def initialise(self, subtree: Node, parent: Leaf, sample: FeatureSampler, settings: TreeSettings) -> None:
        if not settings.experimental.inherit:
            return
        inherit(subtree, parent)
        features = sample(max(_MIN_ROWS_TO_START_ROUTERS, _ROWS_TO_START_A_LEAF * len(subtree.leaves())))
        if features is not None:
            assert isinstance(subtree, Branch)
            halve(subtree, features)

    def edge_lengths(self, levels: int) -> dict[NodePath, int]:
        return {"".join(turns): 0 for n in range(levels + 1) for turns in itertools.product("LR", repeat=n)}

    def reopens(self, subtree: Node, settings: TreeSettings) -> list[NodePath]:
        """A pack's leaves have too few validation rows each to show a gain, and a deepening unpacks it."""
        return [] if settings.packs and Pack.suits(subtree) else list(subtree.leaves())

    def significance(self, settings: TreeSettings) -> float:
        return settings.experimental.split_significance

    def least_gain(self, settings: TreeSettings) -> float:
        return settings.experimental.split_gain


def _most_levels(leaf: LeafContext) -> int:
    """How many levels of routers the limits and the rows allow."""
    growth = leaf.settings.growth
    if len(leaf.path) >= growth.max_depth or len(leaf.tree.leaves()) >= growth.max_leaves:
        return 0
    if leaf.settings.experimental.deepen_first and _can_deepen(leaf):
        return 0
    levels = leaf.layout.n_levels if leaf.layout.takes_long_steps and not leaf.path else 1
    needed = leaf.settings.experimental.min_rows_to_split
    if growth.fixed or not needed:
        return levels
    n_rows = leaf.data.n_training_rows
    if leaf.path:
        view = LeafView(leaf.tree, leaf.path, leaf.data.train.thinned(1024), "single", max_bytes=0)
        n_rows = int(len(leaf.data.train) * view.share)
    return min(levels, (n_rows // needed).bit_length())


def _can_deepen(leaf: LeafContext) -> bool:
    """With rows to spare, any split beats a brief deepening, and leaves a tree that is slow to train."""
    growth = leaf.settings.growth
    if growth.fixed or Deepen.name not in growth.actions or leaf.layout.takes_long_steps:
        return False
    return bool(Deepen().propose(leaf))


def halve(branch: Branch, features: Tensor) -> None:
    """Start each router at the median of the first principal component of what its last layer sees.

    A router that starts at random stays soft, or sends everything one way. One that does not end in a
    linear layer is left as it is.
    """
    last = branch.router.last_linear
    if last is None or last.out_features != 1 or last.bias is None or len(features) < 2:
        return
    seen: list[Tensor] = []
    with (
        evaluating(branch.edge),
        evaluating(branch.router),
        last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])),
    ):
        passed_on, _ = branch.decide(features)
        if not seen or seen[0].ndim != 2:
            return
        direction = torch.pca_lowrank(seen[0].cpu(), q=1, niter=4)[2][:, 0].to(features.device)
        scores = seen[0] @ direction
        gain = _INITIAL_SHARPNESS / scores.std().clamp(min=1e-3)
        last.weight.copy_(gain * direction)
        last.bias.copy_(-gain * scores.median())
    goes_left = scores >= scores.median()
    for child, rows in [(branch.left, goes_left), (branch.right, ~goes_left)]:
        if isinstance(child, Branch):
            halve(child, passed_on[rows])
