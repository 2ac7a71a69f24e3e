"""Sizing a network that trains from scratch to the time, in which a narrower one may get further."""

import torch

from ant_nas.common.budget import Budget
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.growth.throughput import forward_seconds
from ant_nas.model.torch_state import seeded
from ant_nas.training.loop import place

_N_TIMED_ROWS = 64
_PASSES_A_STEP = 3
"""The backward pass costs two forward ones."""
_ENOUGH_EPOCHS = 30
"""A network that can see its rows this often is limited by them, and not by the time."""
_USERS_SIZES = ("modules.root", "modules.transformer", "experimental.width_factor", "grow_from", "backbone")


def paced(study: StudyConfig, data: Dataset, budget: Budget) -> StudyConfig:
    """Resolve the study for what this machine can train in the time that is left. A user's sizes stay."""
    wanted = study.settings.experimental.full_width_rows
    is_users = any(key.startswith(_USERS_SIZES) for key in study.given_keys)
    if not wanted or not budget.is_limited or is_users:
        return study

    layout = study.plan(data).layout
    with seeded(0):
        tree = layout.signature.new_tree(layout.expected())
    place(tree, data.train.device)
    x = data.train.x(torch.arange(min(_N_TIMED_ROWS, len(data.train))))
    n_affordable = budget.left / (_PASSES_A_STEP * forward_seconds(tree, x, x))
    pace = n_affordable / min(wanted, _ENOUGH_EPOCHS * len(data.train))
    return study.under(pace=pace)
