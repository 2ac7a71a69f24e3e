"""What a tree with exits would gain or lose by being more or less ready to leave."""

from typing import Self

import numpy as np

from ant_nas.common.schema import Schema
from ant_nas.data.rows import Rows
from ant_nas.model.exits import exits_of, margin_of
from ant_nas.model.tree import Tree
from ant_nas.training.refining.exits import ExitSweep


class TradeOff(Schema):
    points: tuple[tuple[float, float], ...]
    """The mean multiply-accumulates and the error at each threshold that differs from the one before."""
    chosen: tuple[float, float]
    """The same, at the tree's own threshold."""

    @classmethod
    def of(cls, tree: Tree, rows: Rows) -> Self | None:
        """None for a tree without exits."""
        if not (exits := exits_of(tree.root)):
            return None
        sweep = ExitSweep.of(tree, rows)
        points = list(zip(sweep.macs.tolist(), sweep.errors.tolist(), strict=True))
        own = np.abs(sweep.thresholds.numpy() - margin_of(exits[0]).threshold.item()).argmin()
        return cls(points=tuple(dict.fromkeys(points)), chosen=points[own])
