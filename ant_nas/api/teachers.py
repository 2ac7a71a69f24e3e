"""The `teacher` option: a word, a saved model or a fitted object."""

import logging
import math
import os
import time
from typing import Any

from ant_nas.api.model import load
from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.config.study import StudySettings
from ant_nas.growth.limits import CAPS
from ant_nas.growth.settings import NO_TEACHER, OBJECT_TEACHER, OWN_TEACHER
from ant_nas.training.teaching.teachers import UsersTeacher

log = logging.getLogger(__name__)


def teacher_setting(option: Any) -> str | None:
    """The value of the study's key. None leaves it as the study has it."""
    if option is None:
        return None
    if isinstance(option, str | os.PathLike):
        return os.fspath(option)
    if not hasattr(option, "predict_proba") and not hasattr(option, "predict"):
        raise InputError(
            f'teacher: got {type(option).__name__}. Give "auto", "none", a saved model\'s folder, '
            "or a fitted object with predict_proba or predict."
        )
    return OBJECT_TEACHER


def wants_teacher(problem: Problem) -> bool:
    """For images, our own teacher is the tree without its caps, so without caps there is none."""
    settings = problem.study.settings
    if not settings.training.synthetic_share:
        return False
    if settings.teacher == OWN_TEACHER and problem.data.preprocessing.inputs.kind == "images":
        return any(getattr(settings, key) for key in CAPS)
    return settings.teacher != NO_TEACHER


def users_model(problem: Problem, option: Any) -> Any | None:
    """The user's own teacher, tried on the validation rows. None if they have not given one."""
    setting = problem.study.settings.teacher
    if setting in (NO_TEACHER, OWN_TEACHER):
        return None
    try:
        model = option if setting == OBJECT_TEACHER else load(setting)
    except InputError as error:
        raise InputError(f"--teacher: {error}") from None
    data = problem.data
    UsersTeacher(model, data.preprocessing, data.validation).label(data.validation.thinned(100))
    if data.is_validation_drawn:
        log.warning(
            "The validation and test rows are drawn from --data. If your teacher was trained on them, all "
            "scores will flatter. Give rows that it has not seen with --val-data and --test-data."
        )
    return model


def teacher_seconds(settings: StudySettings, started: float) -> float:
    if settings.time is None:
        return math.inf
    return settings.experimental.teacher_share * max(0.0, started + settings.time - time.time())
