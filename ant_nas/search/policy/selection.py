"""The finished trees of a run, and the choice among them."""

from collections.abc import Iterable, Sequence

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


def pareto_front(results: Iterable[TrialResult]) -> list[TrialResult]:
    """Those that no other matches on both objectives, from the most accurate to the cheapest."""
    front: list[TrialResult] = []
    for result in _ranked(results):
        if not front or result.values[-1] < front[-1].values[-1]:
            front.append(result)
    return front


def choose(results: Sequence[TrialResult], ensemble: EnsembleSettings) -> list[TrialResult]:
    """The members of the run's best model, the best first."""
    ranked = best_of_each_tree(results)
    if ensemble.of == "trials" or not ranked:
        return ranked[: ensemble.size]
    families = ([o for o in ranked if o.tree.trial == first.tree.trial][: ensemble.size] for first in ranked)
    return max(families, key=len)


def _ranked(results: Iterable[TrialResult]) -> list[TrialResult]:
    return sorted((result for result in results if result.is_feasible), key=lambda result: result.values)
