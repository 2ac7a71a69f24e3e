"""Exits: branches whose left child answers at once if it is sure, and whose right child goes deeper."""

import torch

from ant_nas.model.modules.routers import MARGIN, Margin
from ant_nas.model.nodes import Branch, Node, NodePath
from ant_nas.model.tree import Tree


def is_exit(node: Node) -> bool:
    return isinstance(node, Branch) and node.router.spec.name == MARGIN


def exits_of(node: Node) -> list[Branch]:
    """From the top down."""
    return [each for _, each in node.walk() if isinstance(each, Branch) and is_exit(each)]


def exits_at(tree: Tree, path: NodePath) -> bool:
    """Whether a leaf is the one that answers at an exit."""
    return path.endswith("L") and is_exit(tree.node(path[:-1]))


def margin_of(branch: Branch) -> Margin:
    return next(layer for layer in branch.router.modules() if isinstance(layer, Margin))


def set_threshold(node: Node, value: float) -> None:
    """All exits share one. A threshold each would be fitted to the few validation errors at each exit."""
    for branch in exits_of(node):
        margin_of(branch).threshold.fill_(value)


@torch.no_grad()
def tie_routers(node: Node) -> None:
    """Have each exit's router judge the answer that its leaf now gives."""
    for branch in exits_of(node):
        classifier = next(branch.router.module.children())
        classifier.load_state_dict(branch.left.own_part.module.state_dict())


def cost_without_going_deeper(node: Node, measure: str) -> int:
    """The costliest path on which every exit is taken. A threshold of 0 keeps the mean within this."""
    own = node.own_cost[measure]
    if not isinstance(node, Branch):
        return own
    children = [node.left] if is_exit(node) else [node.left, node.right]
    return own + max(cost_without_going_deeper(child, measure) for child in children)
