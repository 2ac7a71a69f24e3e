"""One view of all the workers of a run, on all hosts."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from optuna.trial import TrialState

from ant_nas.common.durations import format_duration
from ant_nas.common.errors import SearchError, count
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger, outcomes_of
from ant_nas.search.presence import Presence
from ant_nas.search.run import Run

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
def watching(run: Run, job: Job, presence: Presence, report: Callable[[Progress], None]) -> Iterator[None]:
    """Call `report` every second from another thread, and once more when the block has succeeded."""
    ledger, done = Ledger(run), threading.Event()
    seen = {entry.label for entry in ledger.entries() if entry.trial.state.is_finished()}

    def look() -> None:
        entries, elapsed = ledger.entries(), time.time() - job.started
        finished = [entry for entry in entries if entry.trial.state.is_finished()]
        news = [_describe(entry) for entry in finished if entry.label not in seen]
        seen.update(entry.label for entry in finished)
        progress = Progress(
            seconds=elapsed,
            seconds_left=_seconds_left(entries, job, elapsed),
            n_trials=sum(entry.kind == "trial" for entry in finished),
            max_trials=job.study.settings.trials,
            best_nll=min((outcome.nll for outcome in outcomes_of(entries)), default=None),
            activities=list(presence.activities().values()),
            news=news,
        )
        report(progress)

    def keep_looking() -> None:
        while not done.wait(_POLL_SECONDS):
            with suppress(SearchError, OSError):  # the workers meet the same trouble, and report it
                look()

    thread = threading.Thread(target=keep_looking, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(timeout=2)
    look()


def _seconds_left(entries: list[Entry], job: Job, elapsed: float) -> float | None:
    """The time limit or, if it is nearer, an estimate for the remaining trials and one final refinement."""
    settings, estimates = job.study.settings, []
    if settings.time:
        estimates.append(settings.time - elapsed)
    screened = [outcome for outcome in outcomes_of(entries) if not outcome.is_final]
    if settings.trials and screened:
        durations = [
            e.trial.user_attrs["seconds"]
            for e in entries
            if e.kind == "trial" and "seconds" in e.trial.user_attrs
        ]
        remaining = max(0, settings.trials - len(durations)) * sum(durations) / len(durations) / job.n_workers
        idle = time.time() - max(job.started, *(e.trial.user_attrs.get("finished", 0) for e in entries))
        guess = remaining + min(screened, key=lambda outcome: outcome.nll).final_seconds - idle
        estimates += [guess] if guess >= 1 else []
    return max(0, min(estimates)) if estimates else None


def _describe(entry: Entry) -> str:
    trial, facts = entry.trial, entry.trial.user_attrs
    subject = f"{entry.label} (tree {entry.tree})" if entry.kind == "final" else entry.label
    if trial.state != TrialState.COMPLETE:
        return (
            f"{subject}: pruned"
            if trial.state == TrialState.PRUNED
            else f"{subject} failed: {facts['failure']}"
        )
    error = f"error {facts['val_error']:.2%}" if "val_error" in facts else f"MSE {facts['val_mse']:.4g}"
    return (
        f"{subject}: validation NLL {trial.values[0]:.4f}, {error}, "
        f"{count(facts['leaves'], 'leaf', 'leaves')}, {facts['path_params']:,} parameters a path, "
        f"{format_duration(facts['seconds'])}"
    )
