"""One tree from start to finish: growth, then refinement."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial

from ant_nas.data.dataset import Dataset
from ant_nas.training.budget import Schedule
from ant_nas.training.candidates import Candidate, Proposal
from ant_nas.training.checkpoint import Snapshot
from ant_nas.training.growth import Growth
from ant_nas.training.loop import Fit, Watcher
from ant_nas.training.refinement import refine
from ant_nas.training.settings import TreeSettings

_GROWTH_SHARE = 0.55
"""The most of a tree's time that growth may take."""

Trainer = Callable[[Proposal, Watcher], Candidate]


class Driver:
    """What a search adds to the pipeline: records, checkpoints and the power to stop it, by raising."""

    def evaluate(self, snapshot: Snapshot, proposals: Sequence[Proposal], train: Trainer) -> list[Candidate]:
        """Train a leaf's candidates, here with `train` or anywhere from `snapshot`. `[]` ends growth."""
        return [train(proposal, Watcher()) for proposal in proposals]

    def on_decision(self, snapshot: Snapshot) -> None:
        pass

    def on_refinement_step(self, snapshot: Snapshot, fit: Fit) -> None:
        pass

    def on_refinement_check(self, snapshot: Snapshot, fit: Fit, schedule: Schedule) -> None:
        pass


def grow_and_refine(
    settings: TreeSettings,
    data: Dataset,
    seed: int,
    *,
    effort: float = 1.0,
    deadline: float = math.inf,
    final: bool = False,
    start: Snapshot | None = None,
    driver: Driver | None = None,
) -> Snapshot:
    """Take a tree from `start`, or from nothing, through what is left of growth and one refinement."""
    driver = driver or Driver()
    growth = Growth(settings, data, seed, effort, (start.tree, start.history) if start else None)
    _grow(growth, driver, time.time() + _GROWTH_SHARE * (deadline - time.time()))
    tree, history = growth.tree, growth.history
    schedule = Schedule.for_refinement(settings, len(data.train), effort, final=final)
    watcher = _RefinementWatcher(driver, partial(Snapshot, tree, history), schedule)
    fit = start.fit if start else None
    refinement = refine(tree, data, settings, schedule, seed, deadline=deadline, watcher=watcher, fit=fit)
    return Snapshot(tree, history.model_copy(update={"refinements": (*history.refinements, refinement)}))


def _grow(growth: Growth, driver: Driver, deadline: float) -> None:
    """A step with rivals is not begun unless there is time for it, so that they get equal training."""
    step_seconds = 0.0
    while proposals := growth.propose():
        started, is_root = time.time(), proposals[0].step == 0
        if len(proposals) > 1 and started + step_seconds > deadline:
            break
        # The root leaves time for a few more steps; no one candidate takes all of a step's.
        train = partial(_evaluate, growth, (deadline - started) * (0.25 if is_root else 0.6))
        if not (candidates := driver.evaluate(Snapshot(growth.tree, growth.history), proposals, train)):
            break
        growth.commit(candidates)
        driver.on_decision(Snapshot(growth.tree, growth.history))
        step_seconds = time.time() - started
    growth.stop()


def _evaluate(growth: Growth, seconds: float, proposal: Proposal, watcher: Watcher) -> Candidate:
    return growth.evaluate(proposal, watcher, time.time() + seconds)


class _RefinementWatcher(Watcher):
    def __init__(self, driver: Driver, snapshot: Callable[[Fit], Snapshot], schedule: Schedule) -> None:
        self._driver, self._snapshot, self._schedule = driver, snapshot, schedule

    def on_step(self, fit: Fit) -> None:
        self._driver.on_refinement_step(self._snapshot(fit), fit)

    def on_check(self, fit: Fit) -> None:
        self._driver.on_refinement_check(self._snapshot(fit), fit, self._schedule)
