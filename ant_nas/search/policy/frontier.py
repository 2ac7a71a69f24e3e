"""What a free worker should do next if the cap is searched too."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from optuna.trial import TrialState

from ant_nas.search.policy.planner import Move, NewFinal, Placement, Planner, Wait
from ant_nas.search.policy.selection import best_of_each_cap
from ant_nas.search.run.queue import QueuedTrial, outer_trials, results_of
from ant_nas.search.run.records import TrialResult

_FINAL_SHARE = 0.7
"""Several trees share the time of the final refinements, so at least this much of --time may go to those."""
_LEAST_FINAL = 0.5
"""A rung's share may be shorter than its trial's refinement. Down to this part of that, it is still taken,
or the cheaper rungs would have theirs and the costlier ones none."""


@dataclass(frozen=True)
class FrontierPlanner(Planner):
    """Deals trials to a ladder of caps in turn, the cheapest first, and then refines each rung's winner."""

    caps: tuple[int, ...] = ()

    def next_move(self, entries: Sequence[QueuedTrial], seconds_left: float, n_workers: int) -> Move:
        move = super().next_move(entries, seconds_left, n_workers)
        served = {result.record.cap for result in results_of(entries)}
        running = {entry.record.cap for entry in entries if entry.state == TrialState.RUNNING}
        # Until every rung has a tree, it is not known among how many the time is to be shared.
        return Wait() if isinstance(move, NewFinal) and running - served else move

    def wants_trial(self, entries: Sequence[QueuedTrial], seconds_left: float, n_workers: int) -> bool:
        """Every rung gets a trial before any time is set aside for refinement."""
        has_trials_left = len(outer_trials(entries)) < (self.settings.trials or math.inf)
        if has_trials_left and seconds_left > 0 and not all(self._n_trials(entries).values()):
            return True
        return super().wants_trial(entries, seconds_left, n_workers)

    def placement(self, entries: Sequence[QueuedTrial]) -> Placement:
        """Choose the rung with the fewest trials, and as the parent the winner of the nearest below it."""
        n_trials = self._n_trials(entries)
        cap = min(n_trials, key=n_trials.__getitem__)
        winners = best_of_each_cap(results_of(entries))
        cheaper = [winners[each] for each in self.caps if each < cap and each in winners]
        return Placement(cap, cheaper[-1].label if cheaper else None)

    def _n_trials(self, entries: Sequence[QueuedTrial]) -> dict[int, int]:
        """Count the trials that compare, by rung. If there are too few for all, the costliest get them."""
        counts = Counter(
            entry.record.cap for entry in outer_trials(entries) if entry.record.budget == self.allowance
        )
        return {cap: counts[cap] for cap in self.caps[-(self.settings.trials or len(self.caps)) :]}

    @property
    def _favours_first(self) -> bool:
        return False

    @property
    def _final_share(self) -> float:
        return max(_FINAL_SHARE, super()._final_share)

    def _finalists(self, ranked: Sequence[TrialResult], n_workers: int) -> list[TrialResult]:
        """The cheapest go first, so that the time which they do not need passes to the others."""
        winners = best_of_each_cap(ranked)
        return [winners[cap] for cap in self.caps if cap in winners]

    def _is_worth_refining(self, result: TrialResult, seconds_left: float) -> bool:
        has_time = seconds_left > _LEAST_FINAL * result.refinement_seconds
        return has_time and super()._is_worth_refining(result, math.inf)
