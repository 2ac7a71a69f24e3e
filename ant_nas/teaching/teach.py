"""Getting a teacher, and finding out whether trees have anything to learn from it."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ant_nas.common.budget import Budget
from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.data.kinds import entry_for
from ant_nas.data.rows import Rows
from ant_nas.data.tables.units import for_networks
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import BUILT_IN_TEACHER, NO_TEACHER, TreeSettings
from ant_nas.model.torch_state import derive, seeded
from ant_nas.predictor.scoring.confidence import paired_margin
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.predictor.scoring.predictions import Predictions
from ant_nas.predictor.scoring.scorers import chosen_metric
from ant_nas.teaching.built_in import BUILT_IN, BuiltIn
from ant_nas.teaching.labelling import synthetic_rows, with_real_rows
from ant_nas.teaching.teachers import BuiltInTeacher, Teacher
from ant_nas.teaching.users import users_teacher
from ant_nas.training.failures import describe_failure

log = logging.getLogger(__name__)

_TRAINING_SHARE = 0.74
"""Training takes most of the teacher's time, since labelling can stop at any block."""
_RIVAL_SHARE = 0.06
"""Of the teacher's time. The rest is for labelling."""
_RIVAL_EFFORT = 0.3
"""The rival is as brief as the teacher's time allows, so only a plainly useless teacher loses to it."""
_REFITTING_SHARE = 0.25
_RELABELLING_SHARE = 0.3
"""The teacher takes at most these shares of what is left of a refit's time, and the trees have the rest."""
_READABLE_FACTOR = 2
"""A readable tree is refitted in under a second, so its teacher can have more."""


@dataclass(frozen=True)
class Teaching:
    teacher: Teacher
    synthetic: Rows


def wants_teacher(settings: TreeSettings, data: Dataset) -> bool:
    """Tell whether a teacher is asked for, and whether there can be one."""
    if settings.teacher == NO_TEACHER or not settings.training.synthetic_share:
        return False
    if settings.teacher != BUILT_IN_TEACHER:
        return True
    return (
        _built_in(data).has_an_edge(settings) and len(data.train) >= settings.experimental.min_rows_to_teach
    )


def teach(
    settings: TreeSettings, data: Dataset, model: Any, seed: int, budget: Budget, device: torch.device
) -> Teaching | None:
    """Have `model` label synthetic rows, or else a teacher that is trained here. None means no teacher."""
    if not wants_teacher(settings, data):
        return None
    budget = budget.share(settings.experimental.teacher_share)
    if model is not None:
        teacher: Teacher = users_teacher(model, data)
    else:
        log.info("Training a teacher, to label synthetic rows. --teacher none does without.")
        training = budget.share(_TRAINING_SHARE)
        tree = _built_in(data).fit(settings, for_networks(data), derive(seed, "teacher"), training, device)
        teacher = BuiltInTeacher(tree, data.preprocessing, device)
    if _loses_to_a_tree(teacher, settings, data, seed, budget.then(_RIVAL_SHARE * budget.seconds), device):
        log.warning(
            "The teacher is clearly worse on the validation rows than a tree without one, so it is dropped."
        )
        return None
    teacher.tune(data.validation, chosen_metric(settings.metric, data))
    synthetic = synthetic_rows(data, teacher, settings.experimental.max_synthetic_rows, budget)
    log.info(f"The teacher has labelled {len(synthetic):,} synthetic rows.")
    return Teaching(teacher, synthetic)


def retaught(
    data: Dataset, teacher: Teacher | None, settings: TreeSettings, seed: int, budget: Budget
) -> Dataset:
    """Return the data for a refit, with synthetic rows from a teacher that has learned the held-out rows.

    No score may come from that teacher, so it is not kept. One that cannot be refitted changes nothing.
    """
    if not teacher or not data.synthetic or not settings.experimental.refit_share or budget.left <= 0:
        return data
    rows = data.real_rows
    factor = _READABLE_FACTOR if settings.is_readable else 1
    with seeded(derive(seed, "teacher's refit")):
        refitted = teacher.refitted(rows, budget.share(factor * _REFITTING_SHARE))
    if refitted is None:
        return data
    labelling = budget.share(factor * _RELABELLING_SHARE)
    synthetic = synthetic_rows(replace(data, train=rows), refitted, len(data.synthetic), labelling)
    return replace(data, synthetic=with_real_rows(synthetic, rows, refitted))


def _built_in(data: Dataset) -> BuiltIn:
    return entry_for(data.preprocessing.inputs, BUILT_IN, "teacher of its own")


def _loses_to_a_tree(
    teacher: Teacher, settings: TreeSettings, data: Dataset, seed: int, budget: Budget, device: torch.device
) -> bool:
    """Tell whether it is worse by more than chance, since a small validation split often flatters a tree."""
    try:
        plan = Plan.of(settings, data)
        rival = fit_tree(plan, data.to(device), derive(seed, "rival"), effort=_RIVAL_EFFORT, budget=budget)
    except (SearchError, RuntimeError, MemoryError) as error:  # the trials will record it
        log.debug(f"No tree to compare the teacher with: {describe_failure(error)}")
        return False
    rows = data.validation
    teachers = teacher.predictions(rows)
    trees = predictions_of([rival.tree.cpu()], rows, "single")
    units = 1.0 if trees.classifies else np.maximum(trees.truth.std(0), np.finfo(float).tiny)

    def squared_error(each: Predictions) -> float:
        """Unlike the NLL, this also suits a teacher that gives bare labels."""
        truth = each.truth[:, None] == np.arange(each.answers.shape[1]) if each.classifies else each.truth
        return each.mean(np.square((each.answers - truth) / units).mean(1))

    margin = paired_margin(squared_error, teachers, trees, rows.splitter()) or 0.0
    return squared_error(teachers) > squared_error(trees) + margin
