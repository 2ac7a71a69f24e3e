"""Creating, joining and opening runs."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from ant_nas.api.options import SearchOptions, storage_option
from ant_nas.common.budget import Budget
from ant_nas.common.durations import format_duration
from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.units import standardised
from ant_nas.growth.settings import BUILT_IN_TEACHER
from ant_nas.migrations.readings import as_read_before
from ant_nas.predictor.storing import store
from ant_nas.report.dashboard.notes import write_note
from ant_nas.report.files import refuse_other_report, write_profile
from ant_nas.search.policy.steering import NO_STEERING, Steering
from ant_nas.search.run.database import quiet_optuna
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.run.run import NotTheSameSearch, Run
from ant_nas.search.run.urls import parse_url
from ant_nas.search.teacher import taught_problem
from ant_nas.search.validation.folds import Folds
from ant_nas.search.workers.devices import first_device, means_cuda
from ant_nas.search.workers.heartbeat import new_token
from ant_nas.search.workers.job import Job
from ant_nas.teaching.options import users_model

log = logging.getLogger(__name__)

_NOTABLE_SHARE = 0.25
_NOTABLE_SECONDS = 10
"""Slow reading gets a notice only past both, so that a short search does not cry wolf."""


@contextmanager
def joined(
    options: SearchOptions, budget: Budget, n_workers: int, steering: Steering = NO_STEERING
) -> Iterator[tuple[Problem, Run, Job]]:
    """Read the data, create the run or take part in it, and have its teacher label rows.

    `options.device` stands for the workers' device, which chooses the settings that a new run begins with.
    """
    storage = storage_option(options.storage)
    on_gpu = means_cuda(options.device)
    url = parse_url(storage) if storage else None
    problem = options.problem(on_gpu=on_gpu, budget=budget)
    _check_search(problem, steering)
    name = problem.default_name if options.name is None else options.name
    folder = _checked_folder(name, options, problem)
    read = partial(options.problem, on_gpu=on_gpu)
    begun_with = _stored_preprocessing(folder)
    if begun_with and not begun_with.encodes_as(standardised(problem.data.preprocessing)):
        with suppress(InputError):  # other data is refused below, and by name
            problem = read(begun_with=begun_with, budget=budget)
    budget = budget.limited_to(problem.study.settings.time)
    _announce_slow_reading(budget)
    model = users_model(problem.study.settings.teacher, problem.data, options.teacher)
    with quiet_optuna():
        try:
            run, study = Run.join(name, folder.root, url, problem)
        except NotTheSameSearch as error:
            # The run may have read the same data otherwise: at another size, or by an earlier release.
            if problem.study.settings.backbone and not begun_with:
                problem = _at_size(error.image_size, problem, read)
            problem = as_read_before(problem, error.fingerprint, read)
            run, study = Run.join(name, folder.root, url, problem)
        with closing(run.database):
            problem = taught_problem(run, replace(problem, study=study), model, budget, _own_device(options))
            job = Job(
                study=problem.study,
                out=run.folder.root,
                storage=run.database.url,
                supervisor=new_token(),
                budget=budget,
                n_workers=n_workers,
                n_test_rows=len(problem.test or ()),
                listeners=(write_profile, write_note),
                steering=steering,
            )
            yield problem, run, job


@contextmanager
def opened(folder: str, storage: str | None) -> Iterator[Run]:
    with quiet_optuna():
        run = Run.open(Path(folder).expanduser(), storage_option(storage))
        with closing(run.database):
            yield run


def _check_search(problem: Problem, steering: Steering) -> None:
    settings = problem.study.settings
    if settings.time is None and settings.trials is None:
        raise InputError("The study sets no limit, so it would never end. Give --time or --trials.")
    if steering.pruner and settings.second_objective:
        raise InputError(
            "Optuna cannot prune trials with two objectives. Leave out pruner or second_objective."
        )
    if (steering.sampler or steering.pruner) and settings.frontier:
        raise InputError(
            "A sampler or a pruner would compare trials under different caps. Leave it out, or frontier."
        )
    if settings.folds:
        # Too many are refused before the search, not after it.
        Folds.of(problem.data, settings)


def _checked_folder(name: str, options: SearchOptions, problem: Problem) -> RunFolder:
    """Return the run's folder, unless the run would replace something there that it did not write."""
    if not name.strip(". ") or len(name) > 200 or any(character in name for character in "/\\\0\n"):
        raise InputError(f"--name {name!r} cannot name a run. Use a short name without slashes.")
    folder = RunFolder(options.out_folder(name))
    folder.refuse_other_files()
    refuse_other_report(folder)
    if problem.study.settings.teacher == BUILT_IN_TEACHER and not folder.is_claimed:
        folder.refuse_other_teacher()
    return folder


def _stored_preprocessing(folder: RunFolder) -> Preprocessing | None:
    """A run goes on typing its columns as it began to, even if today's rules would choose otherwise."""
    for model in (folder.best, folder.teacher) if folder.is_claimed else ():
        with suppress(InputError, OSError):
            return standardised(store.read_manifest(model).preprocessing)
    return None


def _at_size(side: int | None, problem: Problem, read: Callable[..., Problem]) -> Problem:
    """Read the images as a run did that has saved no model yet. This invocation's time chose their size."""
    if "data.image_size" in problem.study.given_keys or side == problem.data.train.front_end.in_shape[-1]:
        return problem
    return read(changes={"data": {"image_size": side}} if side else None)


def _own_device(options: SearchOptions) -> torch.device:
    """The teacher trains in this process, whose host may lack the GPU that the workers have."""
    with suppress(InputError):
        return first_device(options.device)
    return torch.device("cpu")


def _announce_slow_reading(budget: Budget) -> None:
    if budget.elapsed > max(_NOTABLE_SECONDS, _NOTABLE_SHARE * budget.seconds):
        spent = format_duration(budget.elapsed)
        log.warning(f"Reading the data took {spent} of the {format_duration(budget.seconds)} in --time.")
