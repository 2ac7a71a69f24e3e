"""Making a leaf an exit: it answers the inputs that it is sure of, and passes the rest to deeper stages."""

from collections.abc import Mapping

from ant_nas.growth.actions.action import Action, FeatureSampler, LeafContext, inherit
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath

_MIN_Z_SCORE = -2.0
"""New stages gain most in refinement, so they are taken unless they are clearly worse than `keep`."""


class Exit(Action):
    """All the stages come at once, with an exit before each, since they share the cap on the mean cost."""

    name = "exit"

    def propose(self, leaf: LeafContext) -> Mapping[str, Architecture]:
        growth = leaf.settings.growth
        most = min(growth.max_depth - len(leaf.path), growth.max_leaves - len(leaf.tree.leaves()))
        cascade = leaf.layout.exits(leaf.site, most)
        return {"": cascade} if cascade else {}

    def initialise(self, subtree: Node, parent: Leaf, sample: FeatureSampler, settings: TreeSettings) -> None:
        assert isinstance(subtree, Branch)
        inherit(subtree.left, parent)

    def edge_lengths(self, levels: int) -> dict[NodePath, int]:
        lengths = {"": 0}
        for n in range(levels):
            lengths |= {"R" * n + "L": 0, "R" * n + "R": 1}
        return lengths

    def reopens(self, subtree: Node, settings: TreeSettings) -> list[NodePath]:
        return []

    def significance(self, settings: TreeSettings) -> float:
        return _MIN_Z_SCORE
