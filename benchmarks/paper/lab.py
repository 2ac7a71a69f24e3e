"""Growing the experiments' trees, in full or reduced, and keeping them on disk."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import torch

from ant_nas.common.files import write_json
from ant_nas.config.overrides import collect_overrides
from ant_nas.config.problem import Problem, load_problem
from ant_nas.config.study import load_study
from ant_nas.data.rows import Rows
from ant_nas.growth import checkpoint
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.history import History
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import MODULE_ROLES
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import leaf_shares, score
from ant_nas.search.workers.devices import plan_slots
from benchmarks.harness import run_all

DATA_SETS = ("mnist", "cifar10", "sarcos")
MODES = ("single", "multi")
ALWAYS_FULL = "ant-sarcos"

REDUCED = (
    "training.batch_size=64",
    *("growth.epochs=3", "growth.patience=1", "growth.max_leaves=4", "growth.max_transformers=4"),
    *("refinement.epochs=12", "experimental.decay_epochs=9"),
)
"""A reduced tree has these settings, modules of a quarter of the width, and the bounds below."""
NARROWEST = 5
"""The width of ANT-MNIST-C, a quarter of which would be one channel."""
REDUCED_ROWS = 5_000
REDUCED_VALIDATION_ROWS = 1_000


@dataclass(frozen=True)
class Order:
    """One tree that an experiment needs."""

    study: str
    settings: tuple[str, ...] = ()
    seed: int = 0
    n_rows: int | None = None
    """Of the training rows; all by default."""


@dataclass(frozen=True)
class Specimen:
    label: str
    problem: Problem
    before: Tree
    """As growth left it."""
    tree: Tree
    history: History
    growth_seconds: float
    refinement_seconds: float

    @property
    def test(self) -> Rows:
        assert self.problem.test is not None
        return self.problem.test

    def figure(self, error: float) -> str:
        return f"{100 * error:.2f}" if self.tree.likelihood.metric == "error" else f"{error:.3f}"

    def errors(self, *trees: Tree) -> str:
        """On the test rows, single-path and multi-path: of this tree, or of `trees` as an ensemble."""
        metric = self.tree.likelihood.metric
        return " / ".join(self.figure(score(trees or [self.tree], self.test, mode)[metric]) for mode in MODES)

    def n_params(self, *trees: Tree) -> str:
        costs = [tree.costs(leaf_shares(tree, self.test))["n_params"] for tree in trees or [self.tree]]
        return " / ".join(f"{sum(cost[mode] for cost in costs):,.0f}" for mode in MODES)


@dataclass(frozen=True)
class Lab:
    out: Path
    paths: dict[str, Path | None]
    models: tuple[str, ...]
    is_full: bool
    device: str
    n_jobs: int
    settings: tuple[str, ...]

    def get(self, orders: Sequence[Order]) -> list[Specimen]:
        """Grow the trees that are not on disk yet."""
        missing = [
            order for order in dict.fromkeys(orders) if not (self._folder(order) / "times.json").exists()
        ]
        run_all([partial(self._grow, order) for order in missing], self.n_jobs)
        return [self._load(order) for order in orders]

    def each_model(self, *settings: str) -> dict[str, Specimen]:
        return dict(zip(self.models, self.get([Order(name, settings) for name in self.models]), strict=True))

    def _is_reduced(self, order: Order) -> bool:
        return not self.is_full and order.study != ALWAYS_FULL

    def _settings(self, order: Order) -> tuple[str, ...]:
        if not self._is_reduced(order):
            return *order.settings, *self.settings
        modules = load_study(order.study, {}).settings.modules
        narrower = []
        for key, role in MODULE_ROLES.items():
            if (spec := getattr(modules, key)) and (width := spec.completed(role).options.get("width")):
                narrower.append(f"modules.{key}.width={max(width // 4, NARROWEST)}")
        return *REDUCED, *narrower, *order.settings, *self.settings

    def _folder(self, order: Order) -> Path:
        facts = repr((order, self._settings(order), self._path(order)))
        return self.out / f"{order.study}-{hashlib.sha256(facts.encode()).hexdigest()[:8]}"

    def _path(self, order: Order) -> Path | None:
        study = load_study(order.study, collect_overrides(order.settings, {}))
        return self.paths[str(study.settings.data.standard)]

    def _problem(self, order: Order) -> Problem:
        problem = _load_problem(order.study, self._settings(order), self._path(order))
        is_reduced = self._is_reduced(order)
        data = problem.data
        train = data.train.thinned(order.n_rows or (REDUCED_ROWS if is_reduced else len(data.train)))
        validation = data.validation.thinned(REDUCED_VALIDATION_ROWS) if is_reduced else data.validation
        return replace(problem, data=replace(data, train=train, validation=validation))

    def _grow(self, order: Order) -> None:
        problem = self._problem(order)
        folder = self._folder(order)
        data = problem.data.to(torch.device(plan_slots(self.device, 1)[0].device))
        recorder = _Recorder(folder)
        grown = fit_tree(
            Plan.of(problem.study.settings, data),
            data,
            order.seed,
            start=checkpoint.load(recorder.latest, data.preprocessing) if any(recorder.seconds) else None,
            callbacks=[recorder],
        )
        recorder.keep_refined(Snapshot(grown.tree, grown.history))
        write_json(folder / "times.json", recorder.seconds)

    def _load(self, order: Order) -> Specimen:
        problem = self._problem(order)
        folder = self._folder(order)
        before, after = (
            checkpoint.load(folder / name, problem.data.preprocessing) for name in ("before", "after")
        )
        label = f"`{order.study}`" + (", reduced" if self._is_reduced(order) else "")
        times = json.loads((folder / "times.json").read_text())
        return Specimen(label, problem, before.tree, after.tree, after.history, *times)


class _Recorder(Callback):
    """Keeps the tree and the `seconds` of growth and of refinement, from which a stopped run goes on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._clock = folder / "clock.json"
        self.seconds = json.loads(self._clock.read_text()) if self._clock.exists() else [0.0, 0.0]
        self.started = time.time() - sum(self.seconds)

    @property
    def latest(self) -> Path:
        return self._folder / ("after" if self.seconds[1] else "before")

    def on_decision(self, snapshot: Snapshot) -> None:
        self.seconds = [time.time() - self.started, 0.0]
        self._save(snapshot)

    def on_refinement_step(self, step: RefinementStep) -> None:
        if step.state.fresh_nll is not None:
            self.keep_refined(step.snapshot)

    def keep_refined(self, snapshot: Snapshot) -> None:
        self.seconds[1] = time.time() - self.started - self.seconds[0]
        self._save(snapshot)

    def _save(self, snapshot: Snapshot) -> None:
        checkpoint.save(self.latest, snapshot)
        write_json(self._clock, self.seconds)


@cache
def _load_problem(study: str, settings: tuple[str, ...], path: Path | None) -> Problem:
    return load_problem(study, collect_overrides(settings, {}), path)
