"""Running a search."""

import logging
import os
import time as clock
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ant_nas.api.model import Model, load
from ant_nas.api.problem import Overrides, StudyName
from ant_nas.api.runs import Request, joined, out_folder
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.integrations.dask import connect
from ant_nas.report.html import write_report
from ant_nas.search.devices import Slot, plan_slots
from ant_nas.search.job import Job
from ant_nas.search.presence import Presence
from ant_nas.search.processes import run_in_processes
from ant_nas.search.progress import Progress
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
    return search(Request(**locals()), clock.time(), _log_news)


def search(request: Request, started: float, report: Callable[[Progress], None]) -> SearchResult:
    """`run_search` for a front end, which has its own start time and its own way to show progress."""
    if request.cluster:
        with connect(request.cluster, request.device, request.workers) as (crew, n_workers):
            return search_with(crew, n_workers, request, started, report)
    slots = plan_slots(request.device, request.workers)
    crew = partial(run_in_processes, slots) if len(slots) > 1 else partial(_work_here, slots[0])
    return search_with(crew, len(slots), request, started, report)


def search_with(
    crew: Crew, n_workers: int, request: Request, started: float, report: Callable[[Progress], None]
) -> SearchResult:
    with joined(request, started, n_workers) as (problem, run, job):
        summary = supervise(run, job, problem.data, problem.test, crew, report)
        write_report(run)
    return SearchResult(out_folder(request, run.name), summary, load(run.folder.best))


def _log_news(progress: Progress) -> None:
    for line in progress.news:
        log.info(line)


def _work_here(slot: Slot, job: Job, data: Dataset, _: Presence) -> None:
    work(job, data, slot.device)
