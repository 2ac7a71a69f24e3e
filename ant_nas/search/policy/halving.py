"""Successive halving: the better half of the trees is refined for twice as long, until one is left."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ant_nas.growth.throughput import Allowance
from ant_nas.search.run.queue import QueuedTrial, results_of
from ant_nas.search.run.records import TreeKey, TrialResult

_INCUMBENTS_EDGE = 0.05
"""A brief training flatters small trees and weak regularisation. So the first configuration, which is known
to do well at length, gives way only to a tree whose NLL is better by this share."""


@dataclass(frozen=True)
class Round:
    """The trees still in the race, the best first, and those that have yet to be refined with `allowance`."""

    ranked: list[TrialResult]
    allowance: Allowance | None = None
    pending: tuple[TreeKey, ...] = ()


def current_round(
    screened: Sequence[TrialResult],
    entries: Sequence[QueuedTrial],
    allowance: Allowance,
    n_winners: int,
    retired: Collection[TreeKey],
) -> Round:
    """The first round that is not over or, without a `allowance`, the winners.

    The `retired` trees have had their long refinement, after which no brief one could rival them.
    """
    incumbent = min((result.tree for result in screened), default=None)
    ranked = _ranked([result for result in screened if result.tree not in retired], incumbent)
    while (n_kept := math.ceil(len(ranked) / 2)) > n_winners:
        allowance = doubled(allowance)
        kept = [result.tree for result in ranked[:n_kept]]
        rung = [entry for entry in entries if entry.record.budget == allowance and entry.kind == "round"]
        rung = [entry for entry in rung if entry.tree in kept]
        if sum(entry.state.is_finished() for entry in rung) < n_kept:
            begun = {entry.tree for entry in rung}
            return Round(ranked, allowance, tuple(tree for tree in kept if tree not in begun))
        ranked = _ranked(results_of(rung), incumbent) or ranked[:n_winners]
    return Round(ranked)


def seconds_of_rounds(n_trees: int, trial_seconds: float, n_winners: int) -> float:
    """About how long the rounds after so many trials take, on one worker."""
    total = 0.0
    while (n_trees := math.ceil(n_trees / 2)) > n_winners:
        trial_seconds *= 2
        total += n_trees * trial_seconds
    return total


def doubled(allowance: Allowance) -> Allowance:
    assert allowance.seconds is not None
    return Allowance(effort=2 * allowance.effort, seconds=2 * allowance.seconds)


def _ranked(results: Sequence[TrialResult], incumbent: TreeKey | None) -> list[TrialResult]:
    def value(result: TrialResult) -> float:
        own = result.values[0]
        has_edge = result.tree == incumbent and own == result.nll  # a share of a metric means nothing
        return own - _INCUMBENTS_EDGE * abs(own) if has_edge else own

    return sorted(results, key=value)
