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


_LEAST_SHARE = 0.1
"""With less than this share of its steps, a refit has hardly seen the new rows, and is thrown away."""


class Refit(NamedTuple):
    member: Member
    share: float
    """The clock let it take this share of its steps. At 0, `member` is the tree as it was."""


def n_refit_steps(data: Dataset, settings: FitSettings) -> int:
    """Nothing is left to stop a refit, so it needs synthetic rows to keep it from overfitting.

    Validation rows that the user gave apart stay apart, and a large table has no need of its own.
    """
    is_small = data.selection is data.validation
    return settings.refinement.refit_steps if data.synthetic and data.is_validation_drawn and is_small else 0


def refit(
    member: Member, data: Dataset, settings: FitSettings, seed: int, budget: Budget = UNLIMITED
) -> Refit:
    """Train a copy of the tree briefly on all the real rows. It keeps its calibration."""
    tree = copy.deepcopy(member.tree)
    place(tree, data.train.device)
    real = data.train.joined(data.validation)
    training = settings.training.model_copy(update={"learning_rate": _RATE * settings.training.learning_rate})
    schedule = Schedule(settings.refinement.refit_steps, n_checks=1)
    with trainable_tree(tree, settings) as trained, seeded(derive(seed, "refit"), data.train.device):
        loss = tree_loss(trained, data.n_training_rows, settings)
        source = training_source(replace(data, train=real), settings)
        state = train(
            trained,
            source,
            lambda batch, _: loss(batch, 1.0),
            lambda: 0.0,
            training,
            schedule,
            budget=budget,
        )
    share = state.n_steps / schedule.n_steps
    if share < _LEAST_SHARE:
        return Refit(member, 0.0)
    tie_routers(tree.root)
    if settings.max_mean_macs:
        keep_within(tree, data.validation, settings.max_mean_macs)
    shares = leaf_shares(tree.eval(), data.selection)
    return Refit(replace(member, tree=tree, shares=shares, before_refit=weights_of(member.tree)), share)
