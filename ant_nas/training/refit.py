"""Training a chosen tree on its validation rows too, which are a fifth of a small table."""

import copy
from dataclasses import replace
from typing import NamedTuple

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.data.dataset import Dataset
from ant_nas.model.architecture import weights_of
from ant_nas.model.exits import tie_routers
from ant_nas.model.torch_state import derive, seeded
from ant_nas.predictor.scoring import leaf_shares
from ant_nas.predictor.serialization import Member
from ant_nas.training.exits import keep_within
from ant_nas.training.loop import place, train
from ant_nas.training.objective import trainable_tree
from ant_nas.training.refinement import training_source, tree_loss
from ant_nas.training.schedule import Schedule
from ant_nas.training.settings import FitSettings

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


class Refit(NamedTuple):
    member: Member
    share: float
    """The clock let it take this share of `refit_steps`, or all. At 0, `member` is the tree as it was."""


def n_refit_steps(data: Dataset, settings: FitSettings) -> int:
    """Nothing is left to stop a refit, so it needs synthetic rows to keep it from overfitting.

    Validation rows that the user gave apart stay apart.
    """
    steps = settings.refinement.refit_steps
    if not steps or not data.synthetic or not data.is_validation_drawn:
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
    """Train a copy of the tree on all the real rows. It keeps its calibration."""
    tree = copy.deepcopy(member.tree)
    place(tree, data.train.device)
    settings = _gentler(settings)
    schedule = Schedule(max(settings.refinement.refit_steps, n_refit_steps(data, settings)), n_checks=1)
    with trainable_tree(tree, settings) as trained, seeded(derive(seed, "refit"), data.train.device):
        loss = tree_loss(trained, data.n_training_rows, settings)
        source = training_source(replace(data, train=data.real_rows), settings)
        state = train(
            trained,
            source,
            lambda batch, _: loss(batch, 1.0),
            lambda: 0.0,
            settings.training,
            schedule,
            budget=budget,
        )
    share = min(1.0, state.n_steps / settings.refinement.refit_steps)
    if share < _LEAST_SHARE:
        return Refit(member, 0.0)
    tie_routers(tree.root)
    if settings.max_mean_macs:
        keep_within(tree, data.validation, settings.max_mean_macs)
    shares = leaf_shares(tree.eval(), data.selection)
    return Refit(replace(member, tree=tree, shares=shares, before_refit=weights_of(member.tree)), share)


def _gentler(settings: FitSettings) -> FitSettings:
    training = settings.training
    changes = {"learning_rate": _RATE * training.learning_rate}
    if settings.experimental.refit_share:
        changes["synthetic_share"] = 1 - _LONG_LABELS * (1 - training.synthetic_share)
    return settings.model_copy(update={"training": training.model_copy(update=changes)})
