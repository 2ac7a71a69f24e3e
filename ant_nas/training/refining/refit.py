"""Training a chosen tree on its held-out rows too: those for validation or, with --refit, all of them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.architecture import weights_of
from ant_nas.model.exits import tie_routers
from ant_nas.model.readable import is_readable
from ant_nas.model.torch_state import derive, seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.calibration.spread import keep_uncertainty
from ant_nas.predictor.calibration.tuning import tune
from ant_nas.predictor.scoring.evaluation import leaf_shares
from ant_nas.predictor.scoring.scorers import chosen_metric
from ant_nas.predictor.storing.serialization import Member
from ant_nas.training.loop import place, train
from ant_nas.training.objective import trainable_tree
from ant_nas.training.refining.exits import keep_within
from ant_nas.training.refining.refinement import Refinement, round_tree, training_source, tree_loss
from ant_nas.training.schedule import Schedule
from ant_nas.training.settings import FitSettings
from ant_nas.training.terms.polishing import solve_again
from ant_nas.training.terms.task import Task

_RATE = 0.3
"""A refit takes this share of the tree's learning rate, so that it stays near the validated tree."""
_LONG_LABELS = 0.2
"""A long refit cuts the real labels' share of a batch to this part. It would learn noisy ones by heart."""
_LONG_STEPS = 0.5
"""A long refit has this share of a final refinement's steps."""
_LEAST_SHARE = 0.1
"""With less than this share of `refit_steps`, a refit has hardly seen the new rows, and is thrown away."""
_LEAST_NEW_ROWS = 0.05
"""Held-out rows that would add less than this share to the training rows are not worth a refit's time."""
_UNTAUGHT_STEPS = 0.5
"""Without a teacher, a refit on all rows has this share of the steps that the validation rows allowed."""
_UNTAUGHT_SHARE = 0.15
"""It gets this share of the time, which is about a quarter of what the final refinement has."""
_MIN_STEPS = 100
"""At a refit's rate, fewer could not move a bias as far as a drift in the newest rows asks."""
_N_ROWS_COMPARED = 2_000
"""So many rows give a tree's mean uncertainty to a few per cent."""
_N_ROWS_FOR_OFFSET = 20_000
"""It was first fitted to the validation rows, which are at most so many."""

PastRefinements = Callable[[], Sequence[Refinement]]
"""Gives a tree's refinements so far. A run reads them from a file, which only --refit needs."""


class Refit(NamedTuple):
    member: Member
    share: float
    """The clock let it take this share of its fewest steps, or all. At 0, `member` is the tree as it was."""


def n_refit_steps(data: Dataset, settings: FitSettings) -> int:
    """Nothing is left to stop a refit, so it needs synthetic or augmented rows to keep it from overfitting.

    Validation rows that the user gave apart stay apart.
    """
    steps = settings.refinement.refit_steps
    is_varied = data.synthetic or settings.experimental.refit_untaught
    if not steps or not is_varied or not data.is_validation_drawn:
        return 0
    if not settings.experimental.refit_share:
        return steps if data.selection is data.validation else 0
    if data.n_held_out < _LEAST_NEW_ROWS * len(data.train):
        return 0
    final = Schedule.for_refinement(settings, data.n_training_rows, effort=1, final=True)
    return max(steps, round(_LONG_STEPS * final.n_steps))


def refit(
    member: Member, data: Dataset, settings: FitSettings, seed: int, budget: Budget = UNLIMITED
) -> Refit:
    """Train a copy of the tree on the training and the validation rows. It keeps its calibration."""
    fewest = settings.refinement.refit_steps
    n_steps = max(fewest, n_refit_steps(data, settings))
    return _trained_on(member, data, settings, seed, budget, n_steps=n_steps, fewest=fewest)


def seconds_for_full_refit(data: Dataset, settings: FitSettings, budget: Budget) -> float:
    """Return the time to keep for --refit, unless it takes the place of a refit that has its own."""
    if not budget.is_limited or n_refit_steps(data, settings):
        return 0.0
    return _UNTAUGHT_SHARE * max(0, budget.left)


@dataclass(frozen=True)
class Refitter:
    """Gives trees the refit that a study asks for: on the validation rows too, or on all the rows."""

    data: Dataset
    """Its `real_rows` are those to learn. With --refit they include the test rows."""
    known: Rows
    """The trees have been trained on these already."""
    is_full: bool
    """Whether --refit was given."""

    def __call__(
        self, member: Member, past: PastRefinements, settings: FitSettings, seed: int, budget: Budget
    ) -> Refit:
        """Train a copy of the tree."""
        if self.is_full:
            return self._on_all_rows(member, past(), settings, seed, budget)
        return refit(member, self.data, settings, seed, budget)

    def _on_all_rows(
        self, member: Member, past: Sequence[Refinement], settings: FitSettings, seed: int, budget: Budget
    ) -> Refit:
        """No rows are left to stop on, so `past` says how much training the tree can take."""
        data = self.data
        n_steps = n_refit_steps(replace(data, is_validation_drawn=True), settings)
        fewest = settings.refinement.refit_steps
        if not n_steps:
            n_useful_steps = sum(each.best_step for each in past)
            n_steps = max(_MIN_STEPS, round(_UNTAUGHT_STEPS * n_useful_steps))
            fewest = _MIN_STEPS
        refitted, share = _trained_on(member, data, settings, seed, budget, n_steps=n_steps, fewest=fewest)
        if not share:
            return Refit(member, 0.0)
        _retraining(refitted.tree, data, settings).recalibrate(member.tree, self.known)
        if data.preprocessing.is_compressed and not self.known.splitter().are_independent:
            # The offset also made up for the validation groups or period, which the tree has now learned.
            rows = data.real_rows.thinned(_N_ROWS_FOR_OFFSET)
            tune(refitted.tree, rows, settings.inference, chosen_metric(settings.metric, data))
        intervals = member.intervals.centred() if member.intervals else None
        return Refit(replace(refitted, intervals=intervals, has_seen_all=True), share)


def _trained_on(
    member: Member,
    data: Dataset,
    settings: FitSettings,
    seed: int,
    budget: Budget,
    *,
    n_steps: int,
    fewest: int,
) -> Refit:
    tree = copy.deepcopy(member.tree)
    place(tree, data.train.device)
    share = _retraining(tree, data, settings).run(seed, budget, n_steps, fewest)
    if share < _LEAST_SHARE:
        return Refit(member, 0.0)
    tie_routers(tree.root)
    if settings.max_mean_macs:
        keep_within(tree, data.validation, settings.max_mean_macs)
    shares = leaf_shares(tree.eval(), data.selection)
    return Refit(replace(member, tree=tree, shares=shares, before_refit=weights_of(member.tree)), share)


@dataclass(frozen=True)
class _Retraining(ABC):
    """How one kind of tree learns more rows."""

    tree: Tree
    data: Dataset
    settings: FitSettings

    @abstractmethod
    def run(self, seed: int, budget: Budget, n_steps: int, fewest: int) -> float:
        """Train the tree on all the real rows, and return the `Refit.share` that the time allowed."""

    @abstractmethod
    def recalibrate(self, scored: Tree, known: Rows) -> None:
        """Leave the tree no surer of the `known` rows than it was when it was `scored`."""


class _ByDescent(_Retraining):
    def run(self, seed: int, budget: Budget, n_steps: int, fewest: int) -> float:
        n_taken = _descend(self.tree, self.data, _gentler(self.settings), seed, budget, n_steps)
        return min(1.0, n_taken / fewest)

    def recalibrate(self, scored: Tree, known: Rows) -> None:
        scored = copy.deepcopy(scored)
        place(scored, self.data.train.device)
        keep_uncertainty(self.tree, scored, known.thinned(_N_ROWS_COMPARED), self.settings.inference)


class _BySolving(_Retraining):
    def run(self, seed: int, budget: Budget, n_steps: int, fewest: int) -> float:
        data = replace(self.data, train=self.data.real_rows)
        solve_again(self.tree, Task.of(data, self.settings.training, derive(seed, "refit")))
        return 1.0

    def recalibrate(self, scored: Tree, known: Rows) -> None:
        """A tree that is solved again is no surer than it was."""


def _retraining(tree: Tree, data: Dataset, settings: FitSettings) -> _Retraining:
    kind = _BySolving if is_readable(tree.root) else _ByDescent
    return kind(tree, data, settings)


def _descend(
    tree: Tree, data: Dataset, settings: FitSettings, seed: int, budget: Budget, n_steps: int
) -> int:
    """Return the number of steps that the time allowed."""
    with trainable_tree(tree, settings) as trained, seeded(derive(seed, "refit"), data.train.device):
        loss = tree_loss(trained, data.n_training_rows, settings)
        source = training_source(replace(data, train=data.real_rows), settings)
        state = train(
            trained,
            source,
            # New groups are learned with batch norm and dropout at work, which rounding would switch off.
            loss if settings.experimental.refit_untaught else lambda batch, _: loss(batch, 1.0),
            lambda: 0.0,
            settings.training,
            Schedule(n_steps, n_checks=1),
            budget=budget,
        )
    if tree.root.precision != settings.precision:  # The clock has jumped over the steps with rounding.
        round_tree(tree, data, settings)
    return state.n_steps


def _gentler(settings: FitSettings) -> FitSettings:
    training = settings.training
    changes = {"learning_rate": _RATE * training.learning_rate}
    if settings.experimental.refit_share:
        changes["synthetic_share"] = 1 - _LONG_LABELS * (1 - training.synthetic_share)
    return settings.model_copy(update={"training": training.model_copy(update=changes)})
