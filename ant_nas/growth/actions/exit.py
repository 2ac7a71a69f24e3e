"""Making a leaf an exit: it answers the inputs that it is sure of, and passes the rest to deeper stages."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ant_nas.growth.actions.action import Action, FeatureSampler, LeafContext, inherit
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath

if TYPE_CHECKING:
    from ant_nas.growth.settings import TreeSettings

_BENEFIT_OF_THE_DOUBT = -2.0


class Exit(Action):
    """All the stages come at once, with an exit before each, since they share the cap on the mean cost."""

    name = "exit"

    def propose(self, leaf: LeafContext) -> Mapping[str, Architecture]:
        growth = leaf.settings.growth
        most = min(growth.max_depth - len(leaf.path), growth.max_leaves - len(leaf.tree.leaves()))
        cascade = leaf.blueprint.exits(leaf.shape, len(leaf.transformers), leaf.spent, most, leaf.room)
        return {"": cascade} if cascade else {}

    def initialise(
        self, subtree: Node, parent: Leaf, sample: FeatureSampler, settings: "TreeSettings"
    ) -> None:
        assert isinstance(subtree, Branch)
        inherit(subtree.left, parent)

    def edge_lengths(self, levels: int) -> dict[NodePath, int]:
        lengths = {"": 0}
        for n in range(levels):
            lengths |= {"R" * n + "L": 0, "R" * n + "R": 1}
        return lengths

    def reopens(self, subtree: Node, settings: "TreeSettings") -> list[NodePath]:
        return []

    def significance(self, settings: "TreeSettings") -> float:
        """New stages gain most in refinement, and pruning removes those that no input comes to need."""
        return _BENEFIT_OF_THE_DOUBT
