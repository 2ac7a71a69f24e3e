"""Which part of a tree to show. Of one with hundreds of leaves, that is its top."""

from dataclasses import dataclass
from typing import Self

from ant_nas.model.costs import Cost
from ant_nas.model.nodes import Node, NodePath
from ant_nas.model.tree import Tree

_MAX_LEAVES_SHOWN = 64
_FOLDED_DEPTH = 3


def is_shown(path: NodePath, n_leaves: int) -> bool:
    return n_leaves <= _MAX_LEAVES_SHOWN or len(path) <= _FOLDED_DEPTH


@dataclass(frozen=True)
class End:
    """A leaf, or a branch that stands for all below it."""

    n_leaves: int
    cost: Cost
    """Of the path through it with the most parameters."""


@dataclass(frozen=True)
class FoldedTree:
    nodes: dict[NodePath, Node]
    ends: dict[NodePath, End]

    @classmethod
    def of(cls, tree: Tree) -> Self:
        costs = tree.root.path_costs()
        nodes = {path: node for path, node in tree.root.walk() if is_shown(path, len(costs))}
        ends = {}
        for path in (path for path in nodes if path + "L" not in nodes):
            below = [cost for leaf, cost in costs.items() if leaf.startswith(path)]
            ends[path] = End(len(below), max(below, key=lambda cost: cost["n_params"]))
        return cls(nodes, ends)
