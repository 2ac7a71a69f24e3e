"""Replaying a tree's growth, with a small sketch of it after each step."""

from collections.abc import Iterator
from dataclasses import dataclass

from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Path
from ant_nas.report.canvas import FAINT, Box, Canvas, Label, Line, Shape
from ant_nas.report.picture import ROUTER, SOLVER, TRANSFORMER
from ant_nas.training.history import Decision, History

_LEAF_GAP, _DOT_GAP, _MARGIN = 26, 11, 20


@dataclass(frozen=True)
class Step:
    decision: Decision
    n_transformers: dict[Path, int]
    """For each node of the tree after the decision, the transformers on the edge into it."""

    def sketch(self) -> Canvas:
        """Top-down: squares are transformers, and the ring marks the leaf that this step was about."""
        shapes: list[Shape] = []
        leaves = sorted(path for path in self.n_transformers if path + "L" not in self.n_transformers)
        left_margin = _MARGIN + max(0, 180 - _LEAF_GAP * (len(leaves) - 1)) / 2

        def x_of(path: Path) -> float:
            if path in leaves:
                return left_margin + _LEAF_GAP * leaves.index(path)
            return (x_of(path + "L") + x_of(path + "R")) / 2

        def visit(path: Path, x0: float, y0: float) -> float:
            x, n_dots = x_of(path), self.n_transformers[path]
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


def _edges(node: Architecture, path: Path = "") -> dict[Path, int]:
    below = _edges(node.left, path + "L") | _edges(node.right, path + "R") if node.left and node.right else {}
    return {path: len(node.edge)} | below


def replay(history: History) -> Iterator[Step]:
    n_transformers = _edges(history.origin) if history.origin else {"": 0}
    for decision in history.decisions:
        if decision.chosen == "deepen":
            n_transformers[decision.path] += decision.levels
        elif decision.chosen == "split":
            first = len(decision.path) + 1
            n_transformers |= {
                leaf[:n]: 0 for leaf in decision.new_leaves for n in range(first, len(leaf) + 1)
            }
        yield Step(decision, dict(n_transformers))
