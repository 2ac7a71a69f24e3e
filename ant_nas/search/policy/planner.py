"""What a free worker should do next: short trials first, then long refinements of the best trees."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from optuna.trial import TrialState

from ant_nas.config.settings import StudySettings
from ant_nas.growth.throughput import Allowance
from ant_nas.search.policy.selection import best_of_each_tree, pareto_front
from ant_nas.search.run.queue import QueuedTrial, results_of
from ant_nas.search.run.records import TreeKey, TrialResult

_MIN_FINAL_GAIN = 1.5
"""A final refinement is worth starting if it can be this many times as long as the trial's."""
_FIRST_TRIALS_EDGE = 0.05
"""A brief training flatters small trees and weak regularisation. So the first configuration, which is known
to do well at length, gives way only to a tree whose NLL is better by this share, and by more than noise."""
_MAX_TIMED_FRONT = 3
"""Against the clock, only this many trees of a Pareto front get a final refinement."""


@dataclass(frozen=True)
class NewTrial:
    pass


@dataclass(frozen=True)
class Placement:
    """A new trial's cap, if that is searched, and the label of a finished tree for it to start from."""

    cap: int | None = None
    parent: str | None = None


@dataclass(frozen=True)
class NewFinal:
    tree: TreeKey
    seconds: float


@dataclass(frozen=True)
class Wait:
    """Others are at work, and may die or bring up a new best tree."""


Move = QueuedTrial | NewTrial | NewFinal | Wait | None
"""An entry is one to resume, and None means that the search is over."""


@dataclass(frozen=True)
class Planner:
    """Chooses from the queue's entries and the time alone. A "final" is a tree's long, last refinement."""

    settings: StudySettings
    allowance: Allowance
    started: float
    """When this invocation began."""
    n_due_trials: int = field(default=1, kw_only=True)
    """So many trials are run before any time is set aside for the final refinements."""

    def next_move(self, entries: Sequence[QueuedTrial], seconds_left: float, n_workers: int) -> Move:
        trials = [entry.trial for entry in entries if entry.kind == "trial"]
        running = [entry for entry in entries if entry.state == TrialState.RUNNING]
        waiting = next((entry for entry in entries if entry.state == TrialState.WAITING), None)
        results = results_of(entries)
        limit = self.settings.trials or math.inf
        if not results and not running and (waiting or len(trials) < limit):
            return waiting or NewTrial()  # however late it is, a search ends with a model
        if seconds_left <= 0:
            return None
        if waiting:
            return waiting

        if self.wants_trial(entries, seconds_left, n_workers):
            return NewTrial()
        pending = self._pending_finals(entries, seconds_left, n_workers)
        are_trials_open = any(entry.kind == "trial" for entry in running)
        if pending and not (are_trials_open and len(trials) >= limit):
            return NewFinal(pending[0][0], seconds_left / math.ceil(len(pending) / n_workers))
        return Wait() if running else None

    def wants_trial(self, entries: Sequence[QueuedTrial], seconds_left: float, n_workers: int) -> bool:
        n_trials = sum(entry.kind == "trial" for entry in entries)
        if n_trials >= (self.settings.trials or math.inf):
            return False
        pending = (
            [] if n_trials < self.n_due_trials else self._pending_finals(entries, seconds_left, n_workers)
        )
        return seconds_left > self._seconds_for_a_trial(results_of(entries), pending, n_workers)

    def placement(self, entries: Sequence[QueuedTrial]) -> Placement:
        """Start from nothing, so that a trial's value says what its parameters are worth."""
        return Placement()

    def _seconds_for_a_trial(
        self, results: Sequence[TrialResult], pending: list[tuple[TreeKey, TrialResult]], n_workers: int
    ) -> float:
        """A typical trial's time, on top of what is set aside for the pending finals."""
        if self.settings.time is None:
            return 0
        durations = [result.seconds for result in self._comparable(results)]
        typical = statistics.median(durations) if durations else (self.allowance.seconds or 0) / 2
        return (typical / 2 if pending else typical) + self._seconds_for_finals(pending, n_workers)

    def _seconds_for_finals(self, pending: list[tuple[TreeKey, TrialResult]], n_workers: int) -> float:
        n_turns = math.ceil(len(pending) / n_workers)
        wanted = n_turns * max((source.final_seconds for _, source in pending), default=0)
        return min(wanted, self._final_share * (self.settings.time or math.inf))

    @property
    def _final_share(self) -> float:
        return self.settings.experimental.final_share

    @property
    def _favours_first(self) -> bool:
        settings = self.settings
        return settings.experimental.brief_trials and bool(settings.time) and not settings.second_objective

    def _contenders(self, entries: Sequence[QueuedTrial]) -> list[TrialResult]:
        """Rank the trees that may get a final refinement, the most deserving first."""
        comparable = self._comparable(results_of(entries))
        if not self._favours_first:
            return comparable
        first = min((result.tree for result in comparable), default=None)

        def handicapped(result: TrialResult) -> float:
            """A rival must beat the first trial by the edge, and by the noise between the two."""
            value = result.values[0]
            if result.tree == first:
                return value
            edge = (
                _FIRST_TRIALS_EDGE * abs(value) if value == result.nll else 0
            )  # A metric has no such share.
            return value + max(edge, result.record.noise or 0)

        refined = self._refined_earlier(entries)
        return sorted((result for result in comparable if result.tree not in refined), key=handicapped)

    def _refined_earlier(self, entries: Sequence[QueuedTrial]) -> set[TreeKey]:
        """No brief trial could rival a tree that an earlier invocation refined, so the next gets its turn."""
        earlier = [entry for entry in entries if (entry.record.finished or math.inf) < self.started]
        if sum(entry.kind == "trial" for entry in earlier) >= (self.settings.trials or math.inf):
            return set()
        return {entry.tree for entry in earlier if entry.kind == "final" and not entry.record.cut_short}

    def _n_winners(self, n_workers: int) -> int:
        """Against the clock, workers that would be idle refine the next best trees."""
        ensemble = self.settings.ensemble
        n_trees = ensemble.size if ensemble.of == "trials" else 1
        n_free_workers = n_workers - (ensemble.size - n_trees)
        return max(n_trees, n_free_workers) if self.settings.time else n_trees

    def _comparable(self, results: Sequence[TrialResult]) -> list[TrialResult]:
        """The completed trials of this allowance, the best first."""
        return best_of_each_tree(
            result for result in results if result.kind == "trial" and result.record.budget == self.allowance
        )

    def _pending_finals(
        self, entries: Sequence[QueuedTrial], seconds_left: float, n_workers: int
    ) -> list[tuple[TreeKey, TrialResult]]:
        """The trees that deserve a final refinement and lack one, each with the trial that it stems from."""
        ranked = self._contenders(entries)
        ensemble = self.settings.ensemble
        deserving = [
            (result.tree, result)
            for result in self._finalists(ranked, n_workers)
            if self._is_worth_refining(result, seconds_left)
        ]
        # A member can be hurried, and the last of several equal slots is a little short.
        if ensemble.of == "seeds" and ranked and seconds_left > ranked[0].seconds / 2:
            deserving += [
                (TreeKey(ranked[0].tree.trial, repeat), ranked[0]) for repeat in range(1, ensemble.size)
            ]
        served = {entry.tree for entry in entries if entry.kind == "final" and self._is_done(entry)}
        return [(tree, source) for tree, source in deserving if tree not in served]

    def _finalists(self, ranked: Sequence[TrialResult], n_workers: int) -> list[TrialResult]:
        """Choose the trees to refine at length, in the order in which they are to begin."""
        if not self.settings.second_objective:
            return list(ranked[: self._n_winners(n_workers)])
        front = pareto_front(ranked)
        is_timed = self.settings.time is not None
        n_chosen = min(len(front), max(_MAX_TIMED_FRONT, n_workers)) if is_timed else len(front)
        return [front[round(n * (len(front) - 1) / max(1, n_chosen - 1))] for n in range(n_chosen)]

    def _is_worth_refining(self, result: TrialResult, seconds_left: float) -> bool:
        return min(seconds_left, result.final_seconds) > _MIN_FINAL_GAIN * result.refinement_seconds

    def _is_done(self, final: QueuedTrial) -> bool:
        """A final that the clock cut short is continued by the next invocation."""
        return not final.record.cut_short or (final.record.finished or math.inf) >= self.started
