"""The `teacher` option: a word, a saved model or a fitted object."""

import logging
import os
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.growth.settings import BUILT_IN_TEACHER, NO_TEACHER, OBJECT_TEACHER
from ant_nas.predictor.predictor import Predictor
from ant_nas.teaching.users import users_teacher

log = logging.getLogger(__name__)


def teacher_setting(option: Any) -> str | None:
    """Return the value of the study's key. None leaves it as the study has it."""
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


def users_model(setting: str, data: Dataset, option: Any) -> Any | None:
    """Return the user's own teacher, if there is one, once it has been tried on the validation rows."""
    if setting in (NO_TEACHER, BUILT_IN_TEACHER):
        return None
    try:
        model = option if setting == OBJECT_TEACHER else Predictor._load(setting)
    except InputError as error:
        raise InputError(f"--teacher: {error}") from None
    users_teacher(model, data)
    if data.is_validation_drawn:
        log.warning(
            "The validation and test rows are drawn from --data. If your teacher was trained on them, all "
            "scores will flatter. Give rows that it has not seen with --val-data and --test-data."
        )
    return model
