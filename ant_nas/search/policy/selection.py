"""The finished trees of a run, and the choice among them."""

from collections.abc import Callable, Iterable, Sequence

from ant_nas.config.settings import EnsembleSettings
from ant_nas.search.run.records import TreeKey, TrialResult


def best_of_each_tree(results: Iterable[TrialResult]) -> list[TrialResult]:
    """Rank the feasible trees, from the best to the worst."""
    best: dict[TreeKey, TrialResult] = {}
    for result in _ranked(results):
        best.setdefault(result.tree, result)
    return list(best.values())


def first_trial(results: Iterable[TrialResult]) -> TrialResult | None:
    """Return the earliest trial that gave a feasible tree, which is what the search has to beat."""
    trials = [result for result in results if result.kind == "trial" and result.is_feasible]
    return min(trials, key=lambda result: result.tree, default=None)


def best_of_each_cap(results: Iterable[TrialResult]) -> dict[int | None, TrialResult]:
    """Return the winner of each rung of a frontier."""
    best: dict[int | None, TrialResult] = {}
    for result in _ranked(results):
        best.setdefault(result.record.cap, result)
    return best


def pareto_front(
    results: Iterable[TrialResult], cost: Callable[[TrialResult], float] = lambda result: result.values[-1]
) -> list[TrialResult]:
    """Those that no other matches in both value and cost, from the most accurate to the cheapest."""
    front: list[TrialResult] = []
    for result in _ranked(results):
        if not front or cost(result) < cost(front[-1]):
            front.append(result)
    return front


def frontier_points(results: Iterable[TrialResult]) -> list[TrialResult]:
    """Return the rungs' winners that are worth their cost, from the most accurate to the cheapest."""
    return pareto_front(best_of_each_cap(results).values(), lambda result: result.record.cost or 0)


def choose(results: Sequence[TrialResult], ensemble: EnsembleSettings) -> list[TrialResult]:
    """The members of the run's best model, the best first."""
    ranked = best_of_each_tree(results)
    if ensemble.of == "trials" or not ranked:
        return ranked[: ensemble.size]
    families = ([o for o in ranked if o.tree.trial == first.tree.trial][: ensemble.size] for first in ranked)
    return max(families, key=len)


def _ranked(results: Iterable[TrialResult]) -> list[TrialResult]:
    return sorted((result for result in results if result.is_feasible), key=lambda result: result.values)
