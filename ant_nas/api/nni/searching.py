"""A whole search as an NNI experiment."""

from collections.abc import Callable, Sequence

from ant_nas.api.runs import Request
from ant_nas.api.searching import SearchResult, search_with
from ant_nas.integrations.nni.crew import NniCrew
from ant_nas.search.devices import plan_slots
from ant_nas.search.progress import Progress


def search_in_nni(
    request: Request,
    started: float,
    report: Callable[[Progress], None],
    *,
    trial_flags: Sequence[str],
    host: str,
    port: int,
) -> SearchResult:
    slots = plan_slots(request.device, request.workers)
    return search_with(NniCrew(slots, trial_flags, host, port), 1, request, started, report)
