"""Measuring how fast this machine trains, to fit the recipe to the time."""

import logging
import time
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.common.schema import Schema
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.growth.layouts.backbone import cache_frozen_features
from ant_nas.growth.origin import load_origin
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.modules.backbones import feature_memo
from ant_nas.model.modules.part import evaluating
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.training.loop import TrainingState, place, train
from ant_nas.training.objective import trainable_tree
from ant_nas.training.refining.refinement import training_source, tree_loss
from ant_nas.training.refining.refit import n_refit_steps
from ant_nas.training.schedule import Schedule

log = logging.getLogger(__name__)

_MIN_EFFORT = 0.2
"""A briefer trial would rank trees by noise."""
_MIN_EFFORT_OF_BRIEF_TRIALS = 0.04
"""These only have to show a rival that is far better than the first trial."""
_N_TIMED_ROWS = 64
_PROBE_ROOM = 3
"""A candidate gets about a third of its tree's time, and its probe must fit into that."""
_MAX_EFFORT = 8.0
"""Past this, more trials use the time better than longer ones."""
_MAX_REFIT_SHARE = 0.04
"""A brief refit gains little beside the final refinement, whose time it takes."""
_RETEACHING_FACTOR = 2
"""In a long refit, the teacher takes about as long as the tree."""
_CACHING_SHARE = 2 / 3
"""Computing a backbone's features must leave time to score the test rows."""
_CANDIDATE_COST = 0.3
"""A candidate's step costs about this share of the whole tree's, since its inputs are cached."""
_PATIENCE_USE = 0.3
"""Roughly how much of its schedule a candidate uses when patience ends it."""


class Allowance(Schema):
    """One tree may spend this. A trial stores it as its `budget`, and is compared only with its equals."""

    effort: float = 1.0
    """A factor on the recipe's lengths."""
    seconds: float | None = None
    """If the steps would take longer than this, the schedule is compressed to end in time."""


@dataclass(frozen=True)
class Throughput:
    settings: TreeSettings
    n_rows: int
    n_transformers: int
    """Those that growth adds one by one."""
    step_seconds: float
    """One training step of the tree that growth is expected to reach."""
    cpu_row_seconds: float
    """One row's inference on the CPU, where finished models run."""
    cached_row_seconds: float
    """The same for a row whose frozen features are known."""
    build_seconds: float
    """Making that tree's modules, which for hundreds of leaves is no longer negligible."""

    @classmethod
    def measure(cls, plan: Plan, data: Dataset, budget: Budget = UNLIMITED) -> "Throughput":
        settings = plan.settings
        if settings.is_readable:
            return _Solved.measure(plan, data)
        device = data.train.device
        expected = plan.layout.expected()
        stopwatch = _Stopwatch(device)
        with seeded(0, device):
            started = time.perf_counter()
            tree = load_origin(settings, data.preprocessing) or plan.layout.signature.new_tree(expected)
            build_seconds = time.perf_counter() - started
            place(tree, device)
            if settings.backbone and not settings.grow_from:
                plan.layout.trunk.initialise(tree.root)
                cache_frozen_features(settings, data)
                _fill_cache(tree, data, budget.share(_CACHING_SHARE))
            source = training_source(data, settings)
            schedule = Schedule(n_steps=6, n_checks=1)
            with trainable_tree(tree, settings) as tree:
                loss = tree_loss(tree, data.n_training_rows, settings)
                train(tree, source, loss, lambda: 0.0, settings.training, schedule, after_step=stopwatch.lap)
        row_seconds, cached_row_seconds = _cpu_row_seconds(tree, data.train)
        return cls(
            settings,
            data.n_training_rows,
            max(1, len(expected.edge) - settings.growth.root_transformers + 1),
            stopwatch.fastest_lap,
            row_seconds,
            cached_row_seconds,
            build_seconds,
        )

    def allowance(self, seconds: float, share: float) -> Allowance:
        """Let a tree take about `share` of `seconds`, or more if that is too little."""
        is_brief = self.settings.experimental.brief_trials
        full = self._seconds(1)
        least = (_MIN_EFFORT_OF_BRIEF_TRIALS if is_brief else _MIN_EFFORT) * full
        aim = max(share * seconds, min(least, seconds / 2))
        effort = min(aim / full, _MAX_EFFORT if self.settings.refinement.final_factor else 1)
        # Trees that cost up to twice the expected one get all their steps. Where the clock will limit the
        # winner too, a larger tree has to be better in much the same time.
        slack = 1.4 if is_brief else 2
        most = slack * aim + 2 + _PROBE_ROOM * self._probe_seconds
        return Allowance(effort=round(effort, 3), seconds=round(min(seconds, most), 1))

    def scoring_seconds(self, n_rows: int) -> float:
        n_rows *= 2 if self.settings.max_mean_macs else 1  # the exits' thresholds are swept too
        return n_rows * self.step_seconds / min(self.n_rows, self.settings.training.batch_size) / 2

    def refit_seconds(self, data: Dataset, limit: float, n_trees: int = 1) -> float:
        """Return the time to keep for refitting so many trees, out of `limit`."""
        training = n_trees * n_refit_steps(data, self.settings) * self.step_seconds
        if share := self.settings.experimental.refit_share:
            return min(share * limit, _RETEACHING_FACTOR * training)
        return min(n_trees * _MAX_REFIT_SHARE * limit, training)

    def testing_seconds(self, n_test_rows: int, n_known_rows: int, n_trees: int) -> float:
        """Return the time to score the chosen trees and the first trial on the test rows, and to report."""
        n_repeated = n_trees * n_test_rows + n_known_rows
        seconds = n_test_rows * self.cpu_row_seconds + n_repeated * self.cached_row_seconds
        # A tree with routers is scored in both inference modes, and a rival may cost more than the first
        # trial. A backbone's frozen stages are the same for all.
        return seconds + (n_test_rows + n_repeated) * self.cached_row_seconds

    @property
    def _probe_seconds(self) -> float:
        return self.n_rows * self.cached_row_seconds if self.settings.backbone else 0.0

    def _seconds(self, effort: float) -> float:
        growth = self.settings.candidate_schedule(self.n_rows, effort)
        n_candidates = 1 + 3 * self.n_transformers
        growing = n_candidates * growth.n_steps * _CANDIDATE_COST * (_PATIENCE_USE if growth.patience else 1)
        return self.step_seconds * (
            growing + Schedule.for_refinement(self.settings, self.n_rows, effort).n_steps
        )


class _Solved(Throughput):
    """A readable tree takes no steps. It is solved for, on as many rows as its time allows."""

    @classmethod
    def measure(cls, plan: Plan, data: Dataset, budget: Budget = UNLIMITED) -> Throughput:
        with seeded(0, data.train.device):
            tree = plan.layout.signature.new_tree(plan.layout.expected())
        row_seconds, _ = _cpu_row_seconds(tree, data.train)
        return cls(plan.settings, data.n_training_rows, 1, 0.0, row_seconds, row_seconds, 0.0)

    def allowance(self, seconds: float, share: float) -> Allowance:
        return Allowance(seconds=round(share * seconds, 1))

    def scoring_seconds(self, n_rows: int) -> float:
        return n_rows * self.cpu_row_seconds

    def refit_seconds(self, data: Dataset, limit: float, n_trees: int = 1) -> float:
        return self.settings.experimental.refit_share * limit if n_refit_steps(data, self.settings) else 0.0


def _fill_cache(tree: Tree, data: Dataset, budget: Budget) -> None:
    """Every training needs the frozen features, and until they are cached no step runs at its real speed."""
    frozen = nn.Sequential(*(part for part in tree.root.transformers if part.spec.options.get("frozen")))
    if data.train.device.type != "cpu":
        return
    for rows in (data.validation, data.train):
        for chunk in rows.chunks():
            if budget.left < 0 or feature_memo.is_full:
                log.warning(
                    "The backbone's features do not all fit into the time or into growth.cache_mb, so "
                    "training will be slow. Raise those, or lower data.image_size."
                )
                return
            with evaluating(frozen):
                frozen(rows.x(chunk))


def forward_seconds(network: nn.Module, *batches: Tensor) -> float:
    """Time one row on the CPU, in the fastest of these batches. The first also pays for setting up."""
    laps = []
    with evaluating(network):
        for x in batches:
            started = time.perf_counter()
            network(x)
            laps.append((time.perf_counter() - started) / len(x))
    return min(laps)


def _cpu_row_seconds(tree: Tree, rows: Rows) -> tuple[float, float]:
    """Time a row that is new to the cache of frozen features, and one that is not."""
    x = rows.x(next(rows.chunks())[:_N_TIMED_ROWS]).cpu()
    new = forward_seconds(tree.cpu(), x + 1, x + 2)
    return new, min(new, forward_seconds(tree, x + 2))


class _Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._last = time.perf_counter()
        self.fastest_lap = float("inf")

    def lap(self, state: TrainingState) -> None:
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        now = time.perf_counter()
        self.fastest_lap = min(self.fastest_lap, now - self._last)
        self._last = now
