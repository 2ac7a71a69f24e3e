"""Replaying a tree's growth, with a small sketch of it after each step."""

from collections.abc import Iterator
from dataclasses import dataclass

from ant_nas.growth.actions import ACTIONS
from ant_nas.growth.history import Decision, History
from ant_nas.model.nodes import NodePath
from ant_nas.report.tree.canvas import FAINT, Box, Canvas, Label, Line, Shape
from ant_nas.report.tree.folding import is_shown
from ant_nas.report.tree.picture import ROUTER, SOLVER, TRANSFORMER

_LEAF_GAP = 26
_DOT_GAP = 11
_MARGIN = 20


@dataclass(frozen=True)
class Step:
    decision: Decision
    n_transformers: dict[NodePath, int]
    """For each node of the tree after the decision, the transformers on the edge into it."""

    def sketch(self) -> Canvas:
        """Top-down: squares are transformers, and the ring marks the leaf that this step was about."""
        shapes: list[Shape] = []
        leaves = sorted(path for path in self.n_transformers if path + "L" not in self.n_transformers)
        left_margin = _MARGIN + max(0, 180 - _LEAF_GAP * (len(leaves) - 1)) / 2

        def x_of(path: NodePath) -> float:
            if path in leaves:
                return left_margin + _LEAF_GAP * leaves.index(path)
            return (x_of(path + "L") + x_of(path + "R")) / 2

        def visit(path: NodePath, x0: float, y0: float) -> float:
            x = x_of(path)
            n_dots = self.n_transformers[path]
            y = y0 + 26 + _DOT_GAP * n_dots
            shapes.insert(0, Line([(x0, y0), (x, y0 + 14), (x, y)], "#9aa5b1", 1.5))
            shapes.extend(Box(x - 4, y0 + 15 + _DOT_GAP * n, 8, 8, TRANSFORMER) for n in range(n_dots))
            if path == self.decision.path:
                shapes.append(Box(x - 11, y - 5, 22, 22, "none", "#dc2626", 11))
            shapes.append(Box(x - 6, y, 12, 12, SOLVER if path in leaves else ROUTER, radius=6))
            return y if path in leaves else max(visit(path + turn, x, y + 6) for turn in "LR")

        shapes.append(Label(x_of(""), 14, "input", FAINT, anchor="middle"))
        bottom = visit("", x_of(""), 18)
        return Canvas(2 * left_margin + _LEAF_GAP * (len(leaves) - 1), bottom + _MARGIN + 6, shapes)


def replay(history: History) -> Iterator[Step]:
    n_transformers = history.origin.edge_lengths() if history.origin else {"": 0}
    for decision in history.decisions:
        for below, length in ACTIONS[decision.chosen].edge_lengths(decision.levels).items():
            path = decision.path + below
            n_transformers[path] = n_transformers.get(path, 0) + length
        n_leaves = (len(n_transformers) + 1) // 2
        yield Step(decision, {path: n for path, n in n_transformers.items() if is_shown(path, n_leaves)})
