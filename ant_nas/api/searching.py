"""Running a search."""

import logging
import os
import time as clock
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ant_nas.api.model import Model, load
from ant_nas.api.problem import Overrides, StudyName, collect_overrides, pose
from ant_nas.api.runs import illustrate, storage_of
from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.integrations.dask import connect
from ant_nas.report.html import write_report
from ant_nas.search.devices import Slot, plan_slots
from ant_nas.search.job import Job
from ant_nas.search.presence import Presence, new_token
from ant_nas.search.processes import run_in_processes
from ant_nas.search.progress import Progress
from ant_nas.search.run import Run
from ant_nas.search.storage import parse_url, quiet_optuna
from ant_nas.search.supervisor import Crew, supervise
from ant_nas.search.worker import work

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchResult:
    out: Path
    """The run's folder."""
    summary: dict[str, Any]
    """The content of `result.json`."""
    model: Model
    """The best model, as saved in `best/`."""


def run_search(
    *,
    study: StudyName = None,
    data: Any = None,
    val_data: Any = None,
    test_data: Any = None,
    target: str | Sequence[str] | None = None,
    task: Task | None = None,
    name: str | None = None,
    out: str | os.PathLike[str] | None = None,
    storage: str | None = None,
    trials: int | None = None,
    time: float | str | None = None,
    workers: int | None = None,
    device: str = "auto",
    cluster: str | None = None,
    seed: int | None = None,
    max_path_params: int | None = None,
    max_path_macs: int | None = None,
    set: Overrides = None,
) -> SearchResult:
    """Search for the best tree, or resume the search. The options are the flags of `ant-nas search`.

    Data may also be a DataFrame, an (inputs, targets) pair or a torch Dataset, and `set` may be a mapping.
    Progress is logged to the `ant_nas` logger.
    """
    return search(Request(**locals()), clock.time(), log_news)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `run_search`."""

    study: StudyName
    data: Any
    val_data: Any
    test_data: Any
    target: str | Sequence[str] | None
    task: Task | None
    name: str | None
    out: str | os.PathLike[str] | None
    storage: str | None
    trials: int | None
    time: float | str | None
    workers: int | None
    device: str
    cluster: str | None
    seed: int | None
    max_path_params: int | None
    max_path_macs: int | None
    set: Overrides


def search(request: Request, started: float, report: Callable[[Progress], None]) -> SearchResult:
    """`run_search` for a front end, which has its own start time and its own way to show progress."""
    options = {
        key: getattr(request, key) for key in ("trials", "time", "seed", "max_path_params", "max_path_macs")
    }
    overrides = collect_overrides(
        request.set, options | {"data.target": request.target, "data.task": request.task}
    )
    storage = storage_of(request.storage)
    url = parse_url(storage) if storage else None
    with quiet_optuna(), _crew(request) as (crew, n_workers):
        problem = pose(request.study, overrides, request.data, request.val_data, request.test_data)
        if problem.study.settings.time is None and problem.study.settings.trials is None:
            raise InputError("The study sets no limit, so it would never end. Give --time or --trials.")
        name = _checked_name(problem.default_name if request.name is None else request.name)
        out = Path("runs", name) if request.out is None else Path(request.out).expanduser()
        run = Run.join(name, out, url, problem.study, problem.data)
        with closing(run.database):
            job = Job(
                study=problem.study,
                out=run.folder.root,
                storage=run.database.url,
                supervisor=new_token(),
                started=started,
                n_workers=n_workers,
                n_test_rows=len(problem.test or ()),
                illustrate=illustrate,
            )
            summary = supervise(run, job, problem.data, problem.test, crew, report)
            write_report(run)
    return SearchResult(out, summary, load(run.folder.best))


def log_news(progress: Progress) -> None:
    for line in progress.news:
        log.info(line)


def _crew(request: Request) -> AbstractContextManager[tuple[Crew, int]]:
    """Who will do the work, and how many they are."""
    if request.cluster:
        return connect(request.cluster, request.device, request.workers)
    slots = plan_slots(request.device, request.workers)
    crew = partial(run_in_processes, slots) if len(slots) > 1 else partial(_work_here, slots[0])
    return nullcontext((crew, len(slots)))


def _work_here(slot: Slot, job: Job, data: Dataset, _: Presence) -> None:
    work(job, data, slot.device)


def _checked_name(name: str) -> str:
    if not name.strip(". ") or len(name) > 200 or any(character in name for character in "/\\\0\n"):
        raise InputError(f"--name {name!r} cannot name a run. Use a short name without slashes.")
    return name
