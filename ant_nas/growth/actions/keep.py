"""Keeping a leaf as it is: what every other action must beat."""

from collections.abc import Mapping

from ant_nas.growth.actions.action import Action, FeatureSampler, LeafContext, inherit
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Leaf, Node, NodePath


class Keep(Action):
    name = "keep"

    def propose(self, leaf: LeafContext) -> Mapping[str, Architecture]:
        return {"": Architecture(solver=leaf.tree.leaves()[leaf.path].solver.spec)}

    def initialise(self, subtree: Node, parent: Leaf, sample: FeatureSampler, settings: TreeSettings) -> None:
        inherit(subtree, parent)

    def edge_lengths(self, levels: int) -> dict[NodePath, int]:
        return {"": 0}

    def reopens(self, subtree: Node, settings: TreeSettings) -> list[NodePath]:
        return []
