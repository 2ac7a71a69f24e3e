"""A run's teacher. It is trained once, and each later invocation has it label the same rows again."""

import math
from dataclasses import replace
from typing import Any

import torch

from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.config.identity import Identity
from ant_nas.config.problem import Problem
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.growth.settings import NO_TEACHER
from ant_nas.migrations.runs import read_identity
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.metrics import Metric, Scores
from ant_nas.predictor.scoring.scorers import chosen_metric
from ant_nas.predictor.storing import store
from ant_nas.predictor.storing.serialization import Member
from ant_nas.search.run.run import Run
from ant_nas.teaching.labelling import synthetic_rows
from ant_nas.teaching.teach import Teaching, teach, wants_teacher
from ant_nas.teaching.teachers import BuiltInTeacher, Teacher
from ant_nas.teaching.users import users_teacher

_SAME_SCORE = 1e-3
"""Another machine rounds the same teacher's NLL otherwise, but by less than this share."""


class _TeacherRecord(Schema):
    n_synthetic: int = 0
    """0 if the teacher was dropped."""
    validation: Scores | None = None
    prior_power: float = 0.0
    is_comparable: bool = True
    """It is false if the scores are from cells that an earlier release had altered."""


def taught_problem(run: Run, problem: Problem, model: Any, budget: Budget, device: torch.device) -> Problem:
    """Teach the problem, or else resolve its study without a teacher. `model` is the user's own, if any."""
    if problem.study.settings.teacher == NO_TEACHER:
        return problem.taught(None)
    teaching = None
    if wants_teacher(problem.study.settings, problem.data):
        teaching = _teaching(run, problem.study, problem.data, model, budget, device)
    problem = problem.taught(teaching)
    if teaching:
        return problem
    # The run keeps these settings too, whatever later defaults are.
    with run.database.lock():
        if run.outer.get("untaught") is None:
            run.outer.set("untaught", Identity.of(problem.study, problem.data).model_dump(mode="json"))
    untaught = read_identity(run.outer.get("untaught"), problem.study, _damaged(run))
    return replace(problem, study=untaught.restored(problem.study))


def _damaged(run: Run) -> str:
    return f"The record of the run {run.name!r} is damaged"


def _teaching(
    run: Run, study: StudyConfig, data: Dataset, model: Any, budget: Budget, device: torch.device
) -> Teaching | None:
    """Of hosts that start together, all use the first's teacher."""
    metric = chosen_metric(study.settings.metric, data)
    if run.outer.get("teacher") is None:
        on_gpu = device.type == "cuda"
        settings = (
            study if study.facts.on_gpu == on_gpu else study.under(on_gpu=on_gpu)
        ).space.starting_settings()
        teaching = teach(settings, data, model, study.settings.seed, budget, device)
        torch.cuda.empty_cache()  # The workers need the memory.
        with run.database.lock():
            if run.outer.get("teacher") is None:
                _record(run, teaching, data, metric)
                return teaching
    record = _TeacherRecord.parse(run.outer.get("teacher"), _damaged(run))
    if record.validation is None:
        return None
    teacher: Teacher
    if model is None:
        teacher = BuiltInTeacher(_stored_tree(run), data.preprocessing, device)
    else:
        teacher = users_teacher(model, data, record.prior_power)
    if record.is_comparable and not math.isclose(
        teacher.score(data.selection)["nll"], record.validation["nll"], rel_tol=_SAME_SCORE, abs_tol=1e-6
    ):
        raise InputError(
            f"The run {run.name!r} cannot be resumed, because its teacher gives other answers than it did. "
            "Give the teacher that it began with, or start another run with a new --name."
        )
    teacher.tune(data.validation, metric)
    teaching = Teaching(teacher, synthetic_rows(data, teacher, record.n_synthetic))
    if not record.is_comparable:
        _record(run, teaching, data, metric)
    return teaching


def _record(run: Run, teaching: Teaching | None, data: Dataset, metric: Metric | None) -> None:
    record = _TeacherRecord()
    if teaching:
        record = _TeacherRecord(
            n_synthetic=len(teaching.synthetic),
            prior_power=teaching.teacher.prior_power,
            validation=teaching.teacher.score(data.selection, metric),
        )
        if isinstance(teaching.teacher, BuiltInTeacher):
            store.save(
                run.folder.teacher, [Member(teaching.teacher.tree, [1.0])], teaching.teacher.preprocessing
            )
    run.outer.set("teacher", record.model_dump())


def _stored_tree(run: Run) -> Tree:
    try:
        (member,), _ = store.load(run.folder.teacher)
    except InputError as error:
        raise InputError(f"The run {run.name!r} cannot be resumed without its teacher: {error}") from None
    return member.tree
