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
from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import joined, out_folder
from ant_nas.config.overrides import Overrides
from ant_nas.config.problem import StudyName
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import torch_defaults
from ant_nas.report.html import try_to_write_report
from ant_nas.search.progress import Progress
from ant_nas.search.supervisor import supervise
from ant_nas.search.workers.dask import connect
from ant_nas.search.workers.devices import Slot, plan_slots
from ant_nas.search.workers.executor import Executor
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job
from ant_nas.search.workers.processes import run_in_processes
from ant_nas.search.workers.worker import work

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchResult:
    """What `run_search` returns.

    Example:
        >>> result = ant_nas.run_search(data=wine, target="target", trials=1, out="runs/one")
        >>> result.model.labels
        [0, 1, 2]
    """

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
    max_mean_macs: int | None = None,
    max_bytes: int | str | None = None,
    precision: Precision | None = None,
    teacher: Any = None,
    backbone: str | os.PathLike[str] | None = None,
    metric: Any = None,
    weight: Any = None,
    class_weight: str | None = None,
    set: Overrides = None,
) -> SearchResult:
    """Search for the best tree, or resume the search. Progress is logged to the `ant_nas` logger.

    Args:
        study: A bundled study's name, or a study file. By default "images" or "tabular", as suits the data.
        data: A path, a DataFrame, an (inputs, targets) pair or a torch Dataset. By default the study's own.
        val_data: The validation rows, in any such form. By default they are held out of `data`.
        test_data: The test rows. By default the test part of `data`, or a fifth of it.
        target: The column or columns to predict.
        task: "classification" or "regression". By default it is inferred from the target.
        name: The run's name in the database. By default the study's or the data's.
        out: The run's folder. By default runs/NAME.
        storage: A database's URL. By default $ANT_NAS_STORAGE, or SQLite in the run's folder.
        trials: How many trees to try in all. Without `time`, there is then no time limit.
        time: The wall clock for this call, in seconds or as text such as "10m". By default the study's.
        workers: How many trees to fit at once. By default one for each GPU, or one for the CPU.
        device: "auto", "cpu", "cuda", "cuda:0,1" or "mps".
        cluster: The address of a Dask scheduler, whose workers then run the trials.
        seed: What training's randomness derives from. By default 0.
        max_path_params: A cap on the parameters of every path.
        max_path_macs: A cap on the multiply-accumulates of every path.
        max_mean_macs: A cap on the mean multiply-accumulates of the validation inputs' paths.
        max_bytes: A cap on all the constants of the model as C, in bytes or as text such as "64KB".
        precision: What the model is trained, scored and sized for: "float32", the default, or "int8".
        teacher: For tables: "auto" trains one, "none" does without, and a saved model's folder or a fitted
            object with `predict_proba` or `predict` is your own. By default "auto", as the study has it.
        backbone: For images: a pretrained timm model to start from, by its name or its folder.
        metric: What ranks trees in place of the NLL: a name such as "roc_auc", or a scikit-learn scorer.
        weight: How much each row counts: a column's name, or a number for each row of `data`.
        class_weight: "balanced" makes every class count the same in all.
        set: Dotted keys of the study and their values, as a mapping or as "KEY=VALUE" strings.

    Returns:
        The run's folder, its results and its best model.

    Raises:
        InputError: An option or the data cannot be used, or `out` holds something else.
        SearchError: No trial succeeded, or the database was lost.

    Example:
        >>> result = ant_nas.run_search(data=wine, target="target", trials=2, out="runs/wine")
        >>> result.summary["task"]
        'classification'
    """
    return search(SearchOptions(**locals()), clock.time(), _log_news)


def search(options: SearchOptions, started: float, report: Callable[[Progress], None]) -> SearchResult:
    """`run_search` for a front end, which has its own start time and its own way to show progress."""
    if options.cluster:
        with connect(options.cluster, options.device, options.workers) as (executor, n_workers):
            return search_with(executor, n_workers, options, started, report)
    slots = plan_slots(options.device, options.workers)
    executor = partial(run_in_processes, slots) if len(slots) > 1 else partial(_work_here, slots[0])
    return search_with(executor, len(slots), options, started, report)


@torch_defaults()
def search_with(
    executor: Executor,
    n_workers: int,
    options: SearchOptions,
    started: float,
    report: Callable[[Progress], None],
) -> SearchResult:
    with joined(options, started, n_workers) as (problem, run, job):
        summary = supervise(run, job, problem, executor, report)
        try_to_write_report(run)
    return SearchResult(out_folder(options, run.name), summary, load(run.folder.best))


def _log_news(progress: Progress) -> None:
    for line in progress.news:
        log.info(line)


def _work_here(slot: Slot, job: Job, data: Dataset, _: Heartbeat) -> None:
    work(job, data, slot.device)
