"""Deepening a leaf: one more transformer, and a new solver."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ant_nas.growth.actions.action import Action, FeatureSampler, LeafContext, inherit
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Leaf, Node, NodePath

if TYPE_CHECKING:
    from ant_nas.growth.settings import TreeSettings


class Deepen(Action):
    name = "deepen"

    def propose(self, leaf: LeafContext) -> Mapping[str, Architecture]:
        deepening = leaf.blueprint.deepening(leaf.shape, len(leaf.transformers), leaf.spent, len(leaf.path))
        return {"": deepening} if deepening else {}

    def initialise(
        self, subtree: Node, parent: Leaf, sample: FeatureSampler, settings: "TreeSettings"
    ) -> None:
        if settings.experimental.inherit:
            inherit(subtree, parent)

    def edge_lengths(self, levels: int) -> dict[NodePath, int]:
        return {"": levels}
