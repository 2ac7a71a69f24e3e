"""What a growth action provides, and what it gets to see."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from ant_nas.data.dataset import Dataset
from ant_nas.growth.layouts.chain import Layout
from ant_nas.growth.limits.cap import Site
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Leaf, Node, NodePath
from ant_nas.model.tree import Tree

FeatureSampler = Callable[[int], Tensor | None]
"""Gives the leaf's features for up to so many rows. None if no row reaches it or it is untrained."""


@dataclass(frozen=True)
class LeafContext:
    """A leaf that growth is visiting."""

    tree: Tree
    path: NodePath
    data: Dataset
    settings: TreeSettings
    layout: Layout

    @cached_property
    def site(self) -> Site:
        return Site.at(self.tree, self.path)


class Action(ABC):
    """One way to change a leaf. It has no state of its own."""

    name: str
    """Its name in `growth.actions`, in a tree's history and in the database."""

    @abstractmethod
    def propose(self, leaf: LeafContext) -> Mapping[str, Architecture]:
        """The subtrees that could replace the leaf's solver within the caps, by the name of each variant.

        The name of the first or only variant is empty.
        """

    @abstractmethod
    def initialise(self, subtree: Node, parent: Leaf, sample: FeatureSampler, settings: TreeSettings) -> None:
        """Give a freshly built subtree the weights that its training starts from."""

    @abstractmethod
    def edge_lengths(self, levels: int) -> dict[NodePath, int]:
        """The shape of a committed subtree: the transformers on the edge into each of its nodes.

        `levels` is the most routers or transformers that it put on a path.
        """

    def reopens(self, subtree: Node, settings: TreeSettings) -> list[NodePath]:
        """The leaves of a committed subtree that growth should visit."""
        return list(subtree.leaves())

    def significance(self, settings: TreeSettings) -> float:
        """The standard errors by which a candidate must beat `keep`. If negative, it may trail by so many."""
        return 0

    def least_gain(self, settings: TreeSettings) -> float:
        """The share of the tree's NLL that a candidate must save."""
        return 0


def inherit(subtree: Node, parent: Leaf) -> None:
    """Copy the parent's variance to each new leaf, and its solver to those of the same kind and inputs."""
    for leaf in subtree.leaves().values():
        leaf.head.load_state_dict(parent.head.state_dict())
        if not leaf.transformers and leaf.solver.spec == parent.solver.spec:
            leaf.solver.load_state_dict(parent.solver.state_dict())
