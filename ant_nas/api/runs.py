"""Creating, joining and opening runs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ant_nas.api.problem import Overrides, Problem, StudyName, collect_overrides, pose
from ant_nas.common.errors import InputError
from ant_nas.common.files import write_json
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.integrations import dashboard
from ant_nas.predictor.store import Member
from ant_nas.report.picture import draw
from ant_nas.report.profile import Profile
from ant_nas.search.devices import plan_slots
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry
from ant_nas.search.presence import new_token
from ant_nas.search.run import Run
from ant_nas.search.storage import quiet_optuna
from ant_nas.search.urls import parse_url
from ant_nas.training.history import History


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `run_search`."""

    study: StudyName = None
    data: Any = None
    val_data: Any = None
    test_data: Any = None
    target: str | Sequence[str] | None = None
    task: Task | None = None
    name: str | None = None
    out: str | os.PathLike[str] | None = None
    storage: str | None = None
    trials: int | None = None
    time: float | str | None = None
    workers: int | None = None
    device: str = "auto"
    cluster: str | None = None
    seed: int | None = None
    max_path_params: int | None = None
    max_path_macs: int | None = None
    set: Overrides = None

    def pose(self, *, on_gpu: bool = False) -> Problem:
        keys = ("trials", "time", "seed", "max_path_params", "max_path_macs")
        options = {key: getattr(self, key) for key in keys} | {
            "data.target": self.target,
            "data.task": self.task,
        }
        overrides = collect_overrides(self.set, options)
        return pose(self.study, overrides, self.data, self.val_data, self.test_data, on_gpu=on_gpu)


@contextmanager
def joined(request: Request, started: float, n_workers: int) -> Iterator[tuple[Problem, Run, Job]]:
    """Read the data, and create the run or take part in it."""
    storage = _storage(request.storage)
    device = request.device if request.cluster else plan_slots(request.device, 1)[0].device
    url, problem = parse_url(storage) if storage else None, request.pose(on_gpu=device.startswith("cuda"))
    if problem.study.settings.time is None and problem.study.settings.trials is None:
        raise InputError("The study sets no limit, so it would never end. Give --time or --trials.")
    name = problem.default_name if request.name is None else request.name
    if not name.strip(". ") or len(name) > 200 or any(character in name for character in "/\\\0\n"):
        raise InputError(f"--name {name!r} cannot name a run. Use a short name without slashes.")
    with quiet_optuna():
        run, study = Run.join(name, out_folder(request, name), url, problem.study, problem.data)
        with closing(run.database):
            job = Job(
                study=study,
                out=run.folder.root,
                storage=run.database.url,
                supervisor=new_token(),
                started=started,
                n_workers=n_workers,
                n_test_rows=len(problem.test or ()),
                illustrate=_illustrate,
            )
            yield replace(problem, study=study), run, job


@contextmanager
def opened(folder: str, storage: str | None) -> Iterator[Run]:
    with quiet_optuna():
        run = Run.open(Path(folder).expanduser(), _storage(storage))
        with closing(run.database):
            yield run


def out_folder(request: Request, name: str) -> Path:
    return Path("runs", name) if request.out is None else Path(request.out).expanduser()


def _storage(option: str | None) -> str | None:
    return option or os.environ.get("ANT_NAS_STORAGE") or None


def _illustrate(run: Run, entry: Entry, member: Member, history: History, data: Dataset) -> None:
    """A tree that was pruned in mid-refinement is not kept, so it gets only a plain picture."""
    profile = None
    if history.refinements:
        profile = Profile.of(member.tree, data.preprocessing, data.selection)
        write_json(run.folder.profile(entry.label), profile.model_dump())
    dashboard.annotate(run, entry, member, history, draw(member, profile).svg())
