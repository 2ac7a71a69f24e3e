"""Creating, joining and opening runs."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from ant_nas.api.options import SearchOptions
from ant_nas.api.teachers import teacher_seconds, users_model, wants_teacher
from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.growth.settings import OWN_TEACHER
from ant_nas.growth.teaching import taught
from ant_nas.report.dashboard.notes import write_note
from ant_nas.report.files import refuse_other_report, write_profile
from ant_nas.search.run.database import quiet_optuna
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.run.run import Run
from ant_nas.search.run.urls import parse_url
from ant_nas.search.teacher import teaching_of
from ant_nas.search.workers.devices import plan_slots
from ant_nas.search.workers.heartbeat import new_token
from ant_nas.search.workers.job import Job


@contextmanager
def joined(options: SearchOptions, started: float, n_workers: int) -> Iterator[tuple[Problem, Run, Job]]:
    """Read the data, create the run or take part in it, and have its teacher label rows."""
    storage = _storage(options.storage)
    device = options.device if options.cluster else plan_slots(options.device, 1)[0].device
    url = parse_url(storage) if storage else None
    problem = options.search_problem(on_gpu=device.startswith("cuda"))
    if problem.study.settings.time is None and problem.study.settings.trials is None:
        raise InputError("The study sets no limit, so it would never end. Give --time or --trials.")
    name = problem.default_name if options.name is None else options.name
    if not name.strip(". ") or len(name) > 200 or any(character in name for character in "/\\\0\n"):
        raise InputError(f"--name {name!r} cannot name a run. Use a short name without slashes.")
    folder = RunFolder(out_folder(options, name))
    folder.refuse_other_files()
    refuse_other_report(folder)
    if problem.study.settings.teacher == OWN_TEACHER and not folder.is_claimed:
        folder.refuse_other_teacher()
    model = users_model(problem, options.teacher)
    with quiet_optuna():
        run, study = Run.join(name, folder.root, url, problem.study, problem.data)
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
        run = Run.open(Path(folder).expanduser(), _storage(storage))
        with closing(run.database):
            yield run


def out_folder(options: SearchOptions, name: str) -> Path:
    return Path("runs", name) if options.out is None else Path(options.out).expanduser()


def _storage(option: str | None) -> str | None:
    return option or os.environ.get("ANT_NAS_STORAGE") or None
