"""One invocation of a search, from starting its workers to writing its results."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ant_nas.common.errors import InputError, SearchError
from ant_nas.config.problem import Problem
from ant_nas.search.best import publish_best
from ant_nas.search.policy.aborting import abort_reason
from ant_nas.search.progress import Progress, reporting_progress
from ant_nas.search.refitting import refit_chosen
from ant_nas.search.results import write_results
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.run.run import Run
from ant_nas.search.validation.folds import seconds_for_folds
from ant_nas.search.validation.splits_table import write_splits
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Executor, Job
from ant_nas.training.refining.refit import seconds_for_full_refit


def supervise(
    run: Run,
    job: Job,
    problem: Problem,
    executor: Executor,
    report: Callable[[Progress], None],
) -> dict[str, Any]:
    """Run the search and return what `result.json` says. One that is interrupted leaves the test unscored."""
    queue = TrialQueue(run)
    with run.database.lock():  # A model that is not the run's is refused before the work.
        publish_best(run, job.study.settings.ensemble)
    write_splits(run.folder, problem)
    with Heartbeat(
        run.folder.live, job.study.settings.experimental.grace_seconds, job.supervisor
    ) as heartbeat:
        heartbeat.sweep()
        try:
            with reporting_progress(run, job, heartbeat, report):
                executor(_with_time_kept(job, problem), problem.data, heartbeat)
            _release_unfinished(run, queue, heartbeat)
            refit_chosen(run, problem, job.budget)
        except BaseException:
            run.database.patience = 1  # Stopping must not wait for a database that is down.
            with suppress(OSError, InputError, SearchError):  # the first error is the one to report
                _release_unfinished(run, queue, heartbeat)
                write_results(run, replace(problem, test=None), job.budget)
            raise
    result = write_results(run, problem, job.budget)
    if result["best"] is None:
        reason = abort_reason(queue.entries(), job.budget.started, at_the_end=True)
        raise SearchError(reason or "The search ended without a model. Give it more --time or --trials.")
    return result


def _with_time_kept(job: Job, problem: Problem) -> Job:
    """Return the workers' job, whose trials end in time for the folds and the refit."""
    settings = problem.study.settings
    folding = seconds_for_folds(settings, job.budget)
    refitting = seconds_for_full_refit(problem.data, settings, job.budget) if settings.refit else 0.0
    return replace(job, budget=job.budget.less(folding + refitting), fold_seconds=folding)


def _release_unfinished(run: Run, queue: TrialQueue, heartbeat: Heartbeat) -> None:
    """Put back the trials of workers that have stopped, for the next invocation to go on with."""
    with run.database.lock():
        queue.recover(heartbeat.is_alive, crashed=False)
    heartbeat.sweep()
