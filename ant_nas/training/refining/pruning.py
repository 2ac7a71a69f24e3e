"""Cutting the branches that refinement has left unvisited."""

from collections import defaultdict

from ant_nas.data.rows import Rows
from ant_nas.model.exits import exits_at
from ant_nas.model.mixture import Inference
from ant_nas.model.nodes import NodePath
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import leaf_shares

_MAX_ROWS_COUNTED = 10_000
_ROWS_A_LEAF = 200
_MAX_LEAVES_UNSCALED = 64
"""With more leaves, the share that each must get falls in proportion."""


def prune(tree: Tree, rows: Rows, inference: Inference, below: float) -> list[NodePath]:
    """Cut each leaf that gets less than the share `below` of the rows' weight, the emptiest first.

    An exit stays, because the cap on the mean cost may come to need it.
    """
    cuts: list[NodePath] = []
    while tree.depth:
        shares = leaf_shares(tree, rows.thinned(_MAX_ROWS_COUNTED), inference, weighted=True)
        share, path = min(
            each for each in zip(shares, tree.leaves(), strict=True) if not exits_at(tree, each[1])
        )
        if share >= below:
            break
        tree.cut(path)
        cuts.append(path)
    return cuts


def prune_deep(tree: Tree, rows: Rows, below: float) -> list[NodePath]:
    """For a tree with too many leaves to count the rows again after each cut, or to demand `below` of each.

    The least share falls with the number of leaves. A subtree that is under it goes whole.
    """
    leaves = list(tree.leaves())
    least_share = below * min(1, _MAX_LEAVES_UNSCALED / len(leaves))
    shares = defaultdict[NodePath, float](float)
    counted = rows.thinned(_ROWS_A_LEAF * len(leaves))
    for leaf, share in zip(leaves, leaf_shares(tree, counted, weighted=True), strict=True):
        for depth in range(len(leaf) + 1):
            shares[leaf[:depth]] += share
    cuts = []
    for parent in sorted(shares.keys() - leaves, key=lambda path: (-len(path), path)):
        emptier = min(parent + "L", parent + "R", key=shares.__getitem__)
        if shares[emptier] < least_share:  # cuts below it have not changed this node's path
            tree.cut(emptier)
            cuts.append(emptier)
    return cuts
