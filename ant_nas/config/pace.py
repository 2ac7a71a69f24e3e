"""Fitting a study to the time: a narrower network gets further, and a frozen backbone is done sooner."""

import math

import torch

from ant_nas.common.budget import Budget
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.growth.throughput import forward_seconds
from ant_nas.model.torch_state import seeded
from ant_nas.training.loop import place

_N_TIMED_VALUES = 2**18
"""A batch of about so many inputs' values is timed, which takes a fraction of a second."""
_PASSES_A_STEP = 3
"""The backward pass costs two forward ones."""
_ENOUGH_EPOCHS = 30
"""A network that can see its rows this often is limited by them, and not by the time."""
_PASSES_OF_A_PROBE = 1.25
"""A backbone's probe costs one pass over the rows, and scoring it about a quarter of another."""
_USERS_SIZES = ("modules.root", "modules.transformer", "experimental.width_factor")


def paced(study: StudyConfig, data: Dataset, budget: Budget) -> StudyConfig:
    """Resolve the study for what this machine can train in the time that is left. A user's sizes stay."""
    settings = study.settings
    if not budget.is_limited or settings.grow_from:
        return study
    if settings.backbone:
        n_passes = _PASSES_OF_A_PROBE * (len(data.train) + data.n_held_out)
    elif (n_rows := settings.experimental.full_width_rows) and not _has_users_sizes(study):
        n_passes = _PASSES_A_STEP * min(n_rows, _ENOUGH_EPOCHS * len(data.train))
    else:
        return study
    return study.under(pace=budget.left / (n_passes * _row_seconds(study, data)))


def _has_users_sizes(study: StudyConfig) -> bool:
    return any(key.startswith(_USERS_SIZES) for key in study.given_keys)


def _row_seconds(study: StudyConfig, data: Dataset) -> float:
    """Time one row's forward pass through the tree that the first trial is expected to grow."""
    layout = study.plan(data).layout
    with seeded(0):
        tree = layout.signature.new_tree(layout.expected())
    place(tree, data.train.device)
    n_rows = max(2, _N_TIMED_VALUES // math.prod(layout.signature.shape))
    x = data.train.x(torch.arange(min(n_rows, len(data.train))))
    return forward_seconds(tree, x, x)
