"""Getting a teacher, and finding out whether trees have anything to learn from it."""

import logging
import math
import time
from dataclasses import dataclass, replace
from typing import Any

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.limits import CAPS
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.torch_state import derive, seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.scorers import chosen_metric
from ant_nas.predictor.scoring import scan
from ant_nas.training.failures import describe_failure
from ant_nas.training.schedule import Schedule
from ant_nas.training.teaching.ensemble import fit_teacher
from ant_nas.training.teaching.labelling import synthetic_rows
from ant_nas.training.teaching.teachers import OwnTeacher, Teacher, UsersTeacher

log = logging.getLogger(__name__)

MIN_ROWS_TO_TEACH = 80
_TRAINING_SHARE = 0.74
_RIVAL_SHARE = 0.06
"""Of the teacher's time. The rest is for labelling."""
_RIVAL_EFFORT = 0.3
_LEAST_TEACHER = {"width": 32, "layers": 2}


@dataclass(frozen=True)
class Teaching:
    teacher: Teacher
    synthetic: Rows


def teach(
    settings: TreeSettings, data: Dataset, model: Any, seed: int, seconds: float = math.inf
) -> Teaching | None:
    """Have `model` label synthetic rows, or else a teacher that is trained here. None if it is dropped."""
    started = time.time()
    if model is not None:
        teacher: Teacher = UsersTeacher(model, data.preprocessing, data.validation)
    elif len(data.train) < MIN_ROWS_TO_TEACH:
        return None
    else:
        log.info("Training a teacher, to label synthetic rows. --teacher none does without.")
        deadline = started + _TRAINING_SHARE * seconds
        teacher = OwnTeacher(_own_teacher(settings, data, derive(seed, "teacher"), deadline))
    if not _beats_a_tree(teacher, settings, data, seed, time.time() + _RIVAL_SHARE * seconds):
        log.warning(
            "The teacher is no better on the validation rows than a tree without one, so it is dropped."
        )
        return None
    teacher.tune(data.validation, chosen_metric(settings.metric, data))
    synthetic = synthetic_rows(data, teacher, None, started + seconds)
    log.info(f"The teacher has labelled {len(synthetic):,} synthetic rows.")
    return Teaching(teacher, synthetic)


def taught(data: Dataset, teaching: Teaching | None) -> Dataset:
    """The data for growth: with the synthetic rows, and without the cells that only a teacher reads."""
    train = replace(data.train, table=None)
    validation = replace(data.validation, table=None)
    selection = validation if data.selection is data.validation else replace(data.selection, table=None)
    synthetic = teaching.synthetic if teaching else None
    return replace(data, train=train, validation=validation, selection=selection, synthetic=synthetic)


def _own_teacher(settings: TreeSettings, data: Dataset, seed: int, deadline: float) -> Tree:
    """For a table, a blend of ensembles. For images, a chain of the study's modules without the caps."""
    if data.preprocessing.inputs.kind == "table":
        with seeded(seed):
            n_steps = Schedule.teacher_steps(len(data.train))
            return fit_teacher(data.train, data.preprocessing, n_steps, deadline)
    whole = {"actions": ("deepen",), "root_transformers": max(1, settings.growth.max_transformers)}
    changes: dict[str, Any] = {
        "growth": settings.growth.model_copy(update=whole),
        "precision": "float32",
        "grow_from": None,
    }
    if (spec := settings.modules.transformer) and spec.name == "conv":  # a cap may have chosen a lean one
        options = spec.completed("transformer").options
        roomy = {key: max(least, options[key]) for key, least in _LEAST_TEACHER.items()}
        transformer = spec.with_options(separable=False, **roomy)
        changes["modules"] = settings.modules.model_copy(update={"transformer": transformer})
    uncapped = settings.model_copy(update=dict.fromkeys(CAPS) | changes)
    is_long = math.isfinite(deadline) and settings.refinement.final_factor >= 1
    return fit_tree(Plan.of(uncapped, data), data, seed, deadline=deadline, final=is_long).tree


def _beats_a_tree(
    teacher: Teacher, settings: TreeSettings, data: Dataset, seed: int, deadline: float
) -> bool:
    """By the squared error of the means or probabilities, which also suits a teacher of bare labels."""
    rows = data.validation
    labels = teacher.label(rows)
    try:
        tree = fit_tree(
            Plan.of(settings, data), data, derive(seed, "rival"), effort=_RIVAL_EFFORT, deadline=deadline
        ).tree
    except (SearchError, RuntimeError, MemoryError) as error:  # the trials will record it
        log.debug(f"No tree to compare the teacher with: {describe_failure(error)}")
        return True
    likelihood = tree.likelihood
    (answers,) = scan([tree], rows, lambda x, _: [likelihood.soft_targets(tree(x, "single").outputs[:, 0])])
    truth = likelihood.soften(rows.y)
    teachers, trees = (
        rows.mean((each - truth)[:, : likelihood.n_outputs].square().mean(1)) for each in (labels, answers)
    )
    return bool(teachers < trees)
