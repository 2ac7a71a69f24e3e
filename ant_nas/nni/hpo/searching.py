"""A whole search as an NNI experiment."""

from collections.abc import Callable, Sequence

from ant_nas.api.options import SearchOptions
from ant_nas.api.searching import SearchResult, search_with
from ant_nas.common.budget import Budget
from ant_nas.nni.hpo.executor import NniExecutor
from ant_nas.search.progress import Progress
from ant_nas.search.workers.devices import plan_slots


def search_in_nni(
    options: SearchOptions,
    budget: Budget,
    report: Callable[[Progress], None],
    *,
    trial_flags: Sequence[str],
    host: str,
    port: int,
) -> SearchResult:
    slots = plan_slots(options.device, options.workers)
    return search_with(NniExecutor(slots, trial_flags, host, port), 1, options, budget, report)
