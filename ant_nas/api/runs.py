"""Creating, joining and opening runs."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ant_nas.api.options import SearchOptions, storage_option
from ant_nas.api.teachers import teacher_seconds, users_model, wants_teacher
from ant_nas.common.durations import format_duration
from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.growth.settings import OWN_TEACHER
from ant_nas.growth.teaching import taught
from ant_nas.predictor import store
from ant_nas.report.dashboard.notes import write_note
from ant_nas.report.files import refuse_other_report, write_profile
from ant_nas.search.policy.steering import NO_STEERING, Steering
from ant_nas.search.run.database import quiet_optuna
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.run.run import Run
from ant_nas.search.run.urls import parse_url
from ant_nas.search.teacher import teaching_of
from ant_nas.search.workers.devices import means_cuda
from ant_nas.search.workers.heartbeat import new_token
from ant_nas.search.workers.job import Job

log = logging.getLogger(__name__)

_NOTABLE_SHARE = 0.25
_NOTABLE_SECONDS = 10


@contextmanager
def joined(
    options: SearchOptions, started: float, n_workers: int, steering: Steering = NO_STEERING
) -> Iterator[tuple[Problem, Run, Job]]:
    """Read the data, create the run or take part in it, and have its teacher label rows.

    `options.device` stands for the workers' device, which chooses the settings that a new run begins with.
    """
    storage = storage_option(options.storage)
    on_gpu = means_cuda(options.device)
    url = parse_url(storage) if storage else None
    problem = options.search_problem(on_gpu=on_gpu)
    if problem.study.settings.time is None and problem.study.settings.trials is None:
        raise InputError("The study sets no limit, so it would never end. Give --time or --trials.")
    if steering.pruner and problem.study.settings.second_objective:
        raise InputError(
            "Optuna cannot prune trials with two objectives. Leave out pruner or second_objective."
        )
    name = problem.default_name if options.name is None else options.name
    if not name.strip(". ") or len(name) > 200 or any(character in name for character in "/\\\0\n"):
        raise InputError(f"--name {name!r} cannot name a run. Use a short name without slashes.")
    folder = RunFolder(options.out_folder(name))
    folder.refuse_other_files()
    refuse_other_report(folder)
    if problem.study.settings.teacher == OWN_TEACHER and not folder.is_claimed:
        folder.refuse_other_teacher()
    if (begun_with := _stored_preprocessing(folder)) not in (None, problem.data.preprocessing):
        with suppress(InputError):  # other data is refused below, and by name
            problem = options.search_problem(on_gpu=on_gpu, begun_with=begun_with)
    _announce_slow_reading(problem, started)
    model = users_model(problem, options.teacher)
    with quiet_optuna():
        run, study = Run.join(name, folder.root, url, problem)
        with closing(run.database):
            job = Job(
                study=study,
                out=run.folder.root,
                storage=run.database.url,
                supervisor=new_token(),
                started=started,
                n_workers=n_workers,
                n_test_rows=len(problem.test or ()),
                listeners=(write_profile, write_note),
                steering=steering,
            )
            problem = replace(problem, study=study)
            if wants_teacher(problem):
                teaching = teaching_of(
                    run, study, problem.data, model, teacher_seconds(study.settings, started)
                )
                teacher = teaching.teacher if teaching else None
                problem = replace(problem, data=taught(problem.data, teaching), teacher=teacher)
            yield problem, run, job


@contextmanager
def opened(folder: str, storage: str | None) -> Iterator[Run]:
    with quiet_optuna():
        run = Run.open(Path(folder).expanduser(), storage_option(storage))
        with closing(run.database):
            yield run


def _stored_preprocessing(folder: RunFolder) -> Preprocessing | None:
    """A run goes on typing its columns as it began to, even if today's rules would choose otherwise."""
    with suppress(InputError, OSError):
        return store.read_manifest(folder.best).preprocessing
    return None


def _announce_slow_reading(problem: Problem, started: float) -> None:
    limit = problem.study.settings.time
    seconds = time.time() - started
    if limit and seconds > max(_NOTABLE_SECONDS, _NOTABLE_SHARE * limit):
        log.warning(
            f"Reading the data took {format_duration(seconds)} of the {format_duration(limit)} in --time."
        )
