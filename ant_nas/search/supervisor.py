"""One invocation of a search, from starting its workers to writing its results."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.search.job import Job
from ant_nas.search.ledger import Ledger
from ant_nas.search.presence import Presence
from ant_nas.search.progress import Progress, watching
from ant_nas.search.results import hopelessness, write_results
from ant_nas.search.run import Run

Crew = Callable[[Job, Dataset, Presence], None]
"""Runs workers until the search is over. When it returns or raises, none of them is left."""


def supervise(
    run: Run,
    job: Job,
    data: Dataset,
    test: Rows | None,
    crew: Crew,
    report: Callable[[Progress], None] | None,
) -> dict[str, Any]:
    """Run the search and return what `result.json` says. One that is interrupted leaves the test unscored."""
    ledger = Ledger(run)
    with Presence(run.folder.live, job.study.settings.experimental.grace_seconds, job.supervisor) as presence:
        presence.sweep()
        try:
            with watching(run, job, presence, report) if report else nullcontext():
                crew(job, data, presence)
        except BaseException:
            run.database.patience = 1
            with suppress(OSError, SearchError):  # the first error is the one to report
                _tidy_up(run, ledger, presence)
                write_results(run, job.study, data, None, job.started)
            raise
        _tidy_up(run, ledger, presence)
    result = write_results(run, job.study, data, test, job.started)
    if result["best"] is None:
        reason = hopelessness(ledger.entries(), job.started, at_the_end=True)
        raise SearchError(reason or "The search ended without a model. Give it more --time or --trials.")
    return result


def _tidy_up(run: Run, ledger: Ledger, presence: Presence) -> None:
    with run.database.lock():
        ledger.recover(presence.is_alive, crashed=False)
    presence.sweep()
