"""Measuring how fast this machine trains, to fit the recipe to the time."""

import time
from dataclasses import dataclass
from typing import Self

import torch

from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.part import evaluating
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.training.blueprint import Blueprint
from ant_nas.training.budget import Budget, Schedule
from ant_nas.training.loop import Fit, Watcher, place, train
from ant_nas.training.origin import load_origin
from ant_nas.training.refinement import tree_loss
from ant_nas.training.seeding import seeded
from ant_nas.training.settings import TreeSettings

_MIN_EFFORT, _MAX_EFFORT = 0.2, 8.0
_CANDIDATE_COST = 0.3
"""Roughly what a candidate's step costs, in steps of the whole tree."""
_PATIENCE_USE = 0.3
"""Roughly how much of its schedule a candidate uses when patience ends it."""


@dataclass(frozen=True)
class Pace:
    settings: TreeSettings
    n_rows: int
    n_transformers: int
    step_seconds: float
    """One training step of the tree that growth is expected to reach."""
    cpu_row_seconds: float
    """One row's inference on the CPU, where finished models run."""

    @classmethod
    def measure(cls, settings: TreeSettings, data: Dataset) -> Self:
        shape, likelihood = data.preprocessing.inputs.shape, likelihood_for(data.preprocessing)
        expected, stopwatch = Blueprint(settings, shape, likelihood).expected(), _Stopwatch(data.train.device)
        with seeded(0, data.train.device):
            origin = load_origin(settings, data.preprocessing)
            tree = origin or Tree(shape, expected.build(shape, likelihood), likelihood)
            place(tree, data.train.device)
            loss = tree_loss(tree, data.train, settings)
            train(
                tree, loss, lambda: 0.0, settings.training, Schedule(n_steps=6, n_checks=1), watcher=stopwatch
            )
        return cls(
            settings,
            len(data.train),
            len(expected.edge),
            stopwatch.fastest_lap,
            _cpu_row_seconds(tree, data.train),
        )

    def budget(self, seconds: float, share: float) -> Budget:
        """The budget under which a tree takes about `share` of `seconds`, or more if that is too little."""
        full = self._seconds(1)
        aim = max(share * seconds, min(_MIN_EFFORT * full, seconds / 2))
        effort = min(aim / full, _MAX_EFFORT if self.settings.refinement.final_factor else 1)
        # Trees that cost up to twice the expected one get all their steps.
        return Budget(effort=round(effort, 3), seconds=round(min(seconds, 2 * aim + 2), 1))

    def scoring_seconds(self, n_rows: int) -> float:
        return n_rows * self.step_seconds / min(self.n_rows, self.settings.training.batch_size) / 2

    def cpu_scoring_seconds(self, n_rows: int) -> float:
        """For a tree that is half as costly again as the expected one."""
        return 1.5 * n_rows * self.cpu_row_seconds

    def _seconds(self, effort: float) -> float:
        growth = Schedule.for_growth(self.settings, self.n_rows, effort)
        n_candidates = 1 + 3 * self.n_transformers
        growing = n_candidates * growth.n_steps * _CANDIDATE_COST * (_PATIENCE_USE if growth.patience else 1)
        return self.step_seconds * (
            growing + Schedule.for_refinement(self.settings, self.n_rows, effort).n_steps
        )


def _cpu_row_seconds(tree: Tree, rows: Rows) -> float:
    x, laps = rows.x(next(rows.chunks())[:64]).cpu(), []
    with evaluating(tree.cpu()):
        for _ in range(2):
            started = time.perf_counter()
            tree(x)
            laps.append(time.perf_counter() - started)
    return min(laps) / len(x)


class _Stopwatch(Watcher):
    def __init__(self, device: torch.device) -> None:
        self._device, self._last, self.fastest_lap = device, time.perf_counter(), float("inf")

    def on_step(self, fit: Fit) -> None:
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        now = time.perf_counter()
        self._last, self.fastest_lap = now, min(self.fastest_lap, now - self._last)
