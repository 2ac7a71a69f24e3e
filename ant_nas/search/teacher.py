"""A run's teacher. It is trained once, and each later invocation has it label the same rows again."""

import math
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.growth.teaching import Teaching, teach
from ant_nas.predictor import store
from ant_nas.predictor.metrics import Metric, Scores
from ant_nas.predictor.scorers import chosen_metric
from ant_nas.predictor.serialization import Member
from ant_nas.search.run.run import Run
from ant_nas.training.teaching.labelling import synthetic_rows
from ant_nas.training.teaching.teachers import OwnTeacher, Teacher, UsersTeacher

_SAME_SCORE = 1e-3


class _TeacherRecord(Schema):
    n_synthetic: int = 0
    """0 if the teacher was dropped."""
    validation: Scores | None = None


def teaching_of(run: Run, study: StudyConfig, data: Dataset, model: Any, seconds: float) -> Teaching | None:
    """`model` is the user's own teacher, if any. Of hosts that start together, all use the first's."""
    metric = chosen_metric(study.settings.metric, data)
    if run.outer.get("teacher") is None:
        teaching = teach(study.space.starting_settings(), data, model, study.settings.seed, seconds)
        with run.database.lock():
            if run.outer.get("teacher") is None:
                _record(run, teaching, data, metric)
                return teaching
    record = _TeacherRecord.parse(run.outer.get("teacher"), f"The record of the run {run.name!r} is damaged")
    if record.validation is None:
        return None
    teacher = _reopen(run, data, model)
    if not math.isclose(
        teacher.score(data.selection)["nll"], record.validation["nll"], rel_tol=_SAME_SCORE, abs_tol=1e-6
    ):
        raise InputError(
            f"The run {run.name!r} cannot be resumed, because its teacher gives other answers than it did. "
            "Give the teacher that it began with, or start another run with a new --name."
        )
    teacher.tune(data.validation, metric)
    return Teaching(teacher, synthetic_rows(data, teacher, record.n_synthetic))


def _record(run: Run, teaching: Teaching | None, data: Dataset, metric: Metric | None) -> None:
    record = _TeacherRecord()
    if teaching:
        record = _TeacherRecord(
            n_synthetic=len(teaching.synthetic), validation=teaching.teacher.score(data.selection, metric)
        )
        if isinstance(teaching.teacher, OwnTeacher):
            store.save(run.folder.teacher, [Member(teaching.teacher.tree, [1.0])], data.preprocessing)
    run.outer.set("teacher", record.model_dump())


def _reopen(run: Run, data: Dataset, model: Any) -> Teacher:
    if model is not None:
        return UsersTeacher(model, data.preprocessing, data.validation)
    try:
        (member,), _ = store.load(run.folder.teacher)
    except InputError as error:
        raise InputError(f"The run {run.name!r} cannot be resumed without its teacher: {error}") from None
    return OwnTeacher(member.tree)
