"""Ending a search in which nothing succeeds."""

from collections import Counter
from collections.abc import Sequence

from optuna.trial import TrialState

from ant_nas.common.errors import count
from ant_nas.search.run.queue import QueuedTrial, results_of

_MAX_FAILURES = 10
_MAX_FAILURES_ALIKE = 3
"""The same failure again is a fault of the set-up. Different ones may be bad draws."""


def abort_reason(entries: Sequence[QueuedTrial], since: float, *, at_the_end: bool = False) -> str | None:
    """Why to stop, if at all. Failures before `since` count only at the end, as they may have been mended."""
    if results := results_of(entries):
        is_hopeless = at_the_end and not any(result.is_feasible for result in results)
        return "No trial meets the sampler's constraints. Loosen them, or search on." if is_hopeless else None
    failed = [entry.record for entry in entries if entry.state == TrialState.FAIL]
    reasons = [str(record.failure) for record in failed if at_the_end or (record.finished or 0) >= since]
    n_alike = max(Counter(reason[:20] for reason in reasons).values(), default=0)
    if reasons and (at_the_end or n_alike >= _MAX_FAILURES_ALIKE or len(reasons) >= _MAX_FAILURES):
        return f"Every trial failed ({count(len(failed), 'trial')}). The last one: {reasons[-1]}"
    return None
