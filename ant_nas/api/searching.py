"""Running a search."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from sqlalchemy import URL

from ant_nas.api.model import Model, load
from ant_nas.api.options import SearchOptions, storage_option
from ant_nas.api.progress_bars import search_progress
from ant_nas.api.runs import joined
from ant_nas.api.trials import check_study
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.config.overrides import Overrides
from ant_nas.config.problem import StudyName
from ant_nas.config.study import load_study
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import torch_defaults
from ant_nas.report.html import try_to_write_report
from ant_nas.search.policy.steering import NO_STEERING, CallbackRunner, SteeredStudy, Steering, StudyCallback
from ant_nas.search.progress import Progress
from ant_nas.search.run.run import Run
from ant_nas.search.supervisor import supervise
from ant_nas.search.workers.dask import connect
from ant_nas.search.workers.devices import Slot, plan_slots
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Backend, Job, Poll
from ant_nas.search.workers.payload import check_sendable
from ant_nas.search.workers.processes import run_in_processes
from ant_nas.search.workers.worker import work


@dataclass(frozen=True)
class SearchResult:
    """What `run_search` returns.

    Example:
        >>> result = ant_nas.run_search(data=wine, target="target", trials=1, out="runs/one")
        >>> result.model.labels
        [0, 1, 2]
        >>> result.study.best_trial.number
        0
    """

    __module__ = "ant_nas"  # so that pickles name no private module

    out: Path
    """The run's folder."""
    summary: dict[str, Any]
    """The content of `result.json`."""
    model: Model
    """The best model, as saved in `best/`."""
    _open_study: Callable[[], optuna.Study] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def study(self) -> optuna.Study:
        """The outer study, in which each trial is one tree."""
        return self._open_study() if self._open_study else _outer_study(self.out, None, NO_STEERING)

    def __getstate__(self) -> dict[str, Any]:
        """The database's password stays out of pickles."""
        return {"out": self.out, "summary": self.summary, "model": self.model}


def run_search(
    *,
    study: StudyName = None,
    data: Any = None,
    val_data: Any = None,
    test_data: Any = None,
    target: str | Sequence[str] | None = None,
    task: Task | None = None,
    window: int | str | None = None,
    hop: int | str | None = None,
    rate: float | None = None,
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
    max_ram: int | str | None = None,
    max_terms: int | None = None,
    frontier: str | None = None,
    precision: Precision | None = None,
    teacher: Any = None,
    backbone: str | os.PathLike[str] | None = None,
    metric: Any = None,
    weight: Any = None,
    class_weight: str | None = None,
    group: str | None = None,
    groups: Any = None,
    folds: int | None = None,
    refit: bool | None = None,
    set: Overrides = None,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
    callbacks: Iterable[StudyCallback] | None = None,
    progress: bool = False,
) -> SearchResult:
    """Search for the best tree, or resume the search. Progress is logged to the `ant_nas` logger.

    Args:
        study: A bundled study's name, or a study file. By default the one for the kind of data.
        data: A path, a DataFrame, an (inputs, targets) pair or a torch Dataset. By default the study's own.
        val_data: The validation rows, in any such form. By default they are held out of `data`.
        test_data: The test rows. By default the test part of `data`, or a fifth of it.
        target: The column or columns to predict.
        task: "classification" or "regression". By default it is inferred from the target.
        window: For signals: what one answer is for, as a number of samples or as text such as "2.56s".
        hop: How far apart the windows of a recording begin, in the same form.
        rate: The samples a second. Audio, and a table that has times, are resampled to it.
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
        max_ram: A cap on all the working memory of one prediction in C, given in the same way.
        max_terms: For a table: grow a readable tree, with at most so many conditions and terms on a path.
        frontier: "macs", "n_params", "bytes" or "terms", to search that cap too, up to the one given. The
            summary's `pareto` then lists a saved model for each cost that is worth paying.
        precision: What the model is trained, scored and sized for: "float32", the default, or "int8".
        teacher: "auto" trains one, "none" does without, and a saved model's folder or a fitted
            object with `predict_proba` or `predict` is your own. By default "auto" for a table only.
        backbone: For images: a pretrained timm model to start from, by its name or its folder.
        metric: What ranks trees in place of the NLL: a name such as "roc_auc", or a scikit-learn scorer.
        weight: How much each row counts: a column's name, or a number for each row of `data`.
        class_weight: "balanced" makes every class count the same in all.
        group: What keeps rows in one split: a column's name or, for files, a regular expression whose first
            group is the name.
        groups: A group for each row of `data`, in place of `group`.
        folds: Into how many folds to cut the rows, to score the chosen configuration again. They keep groups
            whole, and roll forward under `split.time`. The summary's `folds` has the scores.
        refit: Whether to train the chosen model on all the rows at the end. Its scores are then from before.
        set: Dotted keys of the study and their values, as a mapping or as "KEY=VALUE" strings.
        sampler: An Optuna sampler, which draws every trial. By default TPE, after the study's own settings.
        pruner: An Optuna pruner. Its steps are per cent of a tree's refinement. By default the median rule.
        callbacks: Each is called in this process with the study and the trial, as each trial ends. After
            `study.stop()` no trial begins, and the search goes on to its final refinement.
        progress: Whether to show a progress bar, in a terminal or a notebook.

    Returns:
        The run's folder, its results, its best model and its Optuna study.

    Raises:
        InputError: An option or the data cannot be used, or `out` holds something else.
        SearchError: No trial succeeded, or the database was lost.

    Example:
        >>> result = ant_nas.run_search(data=wine, target="target", trials=2, out="runs/wine")
        >>> result.summary["task"]
        'classification'
    """
    options = SearchOptions.among(locals())
    budget = Budget.begin()
    check_study(study)
    listed = _listed(callbacks)
    steering = Steering(sampler, pruner, has_callbacks=bool(listed))
    with search_progress(progress) as report:
        return search(options, budget, report, steering, listed)


def search(
    options: SearchOptions,
    budget: Budget,
    report: Callable[[Progress], None],
    steering: Steering = NO_STEERING,
    callbacks: Sequence[StudyCallback] = (),
) -> SearchResult:
    """`run_search` for a front end, which has its own start time and its own way to show progress."""
    if options.cluster:
        check_sendable(steering, options.metric)
        with connect(options.cluster, options.device, options.workers) as cluster:
            options = replace(options, device=cluster.device(budget.limited_to(_time_limit(options))))
            return search_with(cluster.run, cluster.n_workers, options, budget, report, steering, callbacks)
    slots = plan_slots(options.device, options.workers)
    if len(slots) > 1:
        check_sendable(steering, options.metric)
    backend = partial(run_in_processes, slots) if len(slots) > 1 else partial(_work_here, slots[0])
    return search_with(backend, len(slots), options, budget, report, steering, callbacks)


@torch_defaults()
def search_with(
    backend: Backend,
    n_workers: int,
    options: SearchOptions,
    budget: Budget,
    report: Callable[[Progress], None],
    steering: Steering = NO_STEERING,
    callbacks: Sequence[StudyCallback] = (),
) -> SearchResult:
    """Join the run, supervise the workers that `backend` runs, and write the report."""
    with joined(options, budget, n_workers, steering) as (problem, run, job):
        runner = CallbackRunner(run, SteeredStudy(run, steering, job.supervisor), callbacks)

        def execute(job: Job, data: Dataset, heartbeat: Heartbeat) -> None:
            backend(runner.poll, job, data, heartbeat)
            runner.poll()

        summary = supervise(run, job, problem, execute, report)
        try_to_write_report(run, problem.data)
    open_study = partial(_outer_study, run.folder.root, run.database.url, steering)
    return SearchResult(options.out_folder(run.name), summary, load(run.folder.best), open_study)


def _outer_study(out: Path, storage: URL | None, steering: Steering) -> optuna.Study:
    run = Run.open(out, storage or storage_option(None))
    run.database.close()  # the study connects again when it is used
    return optuna.load_study(
        study_name=run.name, storage=run.database.backend, sampler=steering.sampler, pruner=steering.pruner
    )


def _time_limit(options: SearchOptions) -> float | None:
    """Before the data has chosen a study, take the one with the longer limit."""
    limits = {key: value for key, value in options.overrides().items() if key in ("time", "trials")}
    overrides = options.overrides() if options.study else limits
    return load_study(os.fspath(options.study or "images"), overrides).settings.time


def _listed(callbacks: Iterable[StudyCallback] | None) -> list[StudyCallback]:
    if callbacks is None:
        return []
    if isinstance(callbacks, Iterable) and all(map(callable, listed := list(callbacks))):
        return listed
    raise InputError(f"callbacks: got {callbacks!r}. Give a list of functions that take (study, trial).")


def _work_here(slot: Slot, poll: Poll, job: Job, data: Dataset, _: Heartbeat) -> None:
    work(job, data, slot.device, poll=poll)
