"""One view of all the workers of a run, on all hosts."""

import statistics
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from optuna.trial import TrialState

from ant_nas.common.durations import format_duration
from ant_nas.common.errors import SearchError, count
from ant_nas.config.settings import StudySettings
from ant_nas.model.costs import MEASURES
from ant_nas.search.policy.selection import best_of_each_cap
from ant_nas.search.run.queue import QueuedTrial, TrialQueue, outer_trials, results_of
from ant_nas.search.run.run import Run
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job

_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Progress:
    seconds: float
    seconds_left: float | None
    """None until there is something to estimate it from."""
    n_trials: int
    """The trials that have finished, in this invocation or an earlier one."""
    max_trials: int | None
    best_nll: float | None
    activities: list[str]
    """What each worker is doing."""
    news: list[str]
    """A line for each trial that has finished since the last report."""


@contextmanager
def reporting_progress(
    run: Run, job: Job, heartbeat: Heartbeat, report: Callable[[Progress], None]
) -> Iterator[None]:
    """Call `report` every second from another thread, and once more when the block has succeeded."""
    queue = TrialQueue(run)
    done = threading.Event()
    seen = {entry.label for entry in queue.entries() if entry.state.is_finished()}

    def report_once() -> None:
        entries = queue.entries()
        elapsed = job.budget.elapsed
        finished = [entry for entry in entries if entry.state.is_finished()]
        news = [_describe(entry, job.study.settings) for entry in finished if entry.label not in seen]
        seen.update(entry.label for entry in finished)
        progress = Progress(
            seconds=elapsed,
            seconds_left=_seconds_left(entries, job, elapsed),
            n_trials=sum(entry.kind == "trial" for entry in finished),
            max_trials=job.study.settings.trials,
            best_nll=min((result.nll for result in results_of(entries) if result.is_feasible), default=None),
            activities=list(heartbeat.activities().values()),
            news=news,
        )
        report(progress)

    def keep_reporting() -> None:
        while not done.wait(_POLL_SECONDS):
            with suppress(SearchError, OSError):  # the workers meet the same trouble, and report it
                report_once()

    thread = threading.Thread(target=keep_reporting, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(timeout=2)
    report_once()


def _seconds_left(entries: list[QueuedTrial], job: Job, elapsed: float) -> float | None:
    """The time limit or, if it is nearer, an estimate for the remaining trials and the final refinements."""
    settings = job.study.settings
    estimates = []
    if settings.time:
        estimates.append(settings.time - elapsed)
    screened = [result for result in results_of(entries) if result.kind == "trial"]
    if settings.trials and screened:
        durations = [entry.record.seconds for entry in outer_trials(entries) if entry.record.seconds]
        n_left = max(0, settings.trials - len(durations))
        remaining = n_left * statistics.fmean(durations or [0]) / job.n_workers
        idle = job.budget.clock() - max(
            job.budget.started, *(entry.record.finished or 0 for entry in entries)
        )
        finals = sum(result.final_seconds for result in best_of_each_cap(screened).values())
        guess = remaining + finals - idle
        estimates += [guess] if guess >= 1 else []
    return max(0, min(estimates)) if estimates else None


def _describe(entry: QueuedTrial, settings: StudySettings) -> str:
    record = entry.record
    subject = f"{entry.label} (tree {entry.tree})" if entry.kind != "trial" else entry.label
    if record.cap:
        subject += f" under a cap of {record.cap:,}"
    if entry.state == TrialState.PRUNED:
        return f"{subject}: pruned"
    if entry.state == TrialState.FAIL:
        return f"{subject} failed: {record.failure}"
    error = f"MSE {record.val_mse:.4g}" if record.val_error is None else f"error {record.val_error:.2%}"
    if record.validation and settings.metric not in (None, "nll", "error", "mse"):
        error = f"{settings.metric} {record.validation[settings.inference][settings.metric]:.4g}"
    cost = "terms" if settings.is_readable else "n_params"
    return (
        f"{subject}: validation NLL {entry.nll:.4f}, {error}, "
        f"{count(record.leaves, 'leaf', 'leaves')}, {record.path_cost(cost):,} {MEASURES[cost].noun} a path, "
        f"{format_duration(record.seconds or 0)}"
    )
