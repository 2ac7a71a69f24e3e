"""Cutting the branches that refinement has left unvisited."""

from ant_nas.data.rows import Rows
from ant_nas.model.mixture import Inference
from ant_nas.model.nodes import NodePath
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import leaf_shares

_MAX_ROWS_COUNTED = 10_000


def prune(tree: Tree, rows: Rows, inference: Inference, below: float) -> list[NodePath]:
    """Cut each leaf that gets less than the share `below` of `rows`, the emptiest first."""
    cuts: list[NodePath] = []
    while tree.depth:
        shares = leaf_shares(tree, rows.thinned(_MAX_ROWS_COUNTED), inference)
        share, path = min(zip(shares, tree.leaves(), strict=True))
        if share >= below:
            break
        tree.cut(path)
        cuts.append(path)
    return cuts
