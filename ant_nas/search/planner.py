"""What a free worker should do next: short trials first, then long refinements of the best trees."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from optuna.trial import TrialState

from ant_nas.search.ledger import Entry, outcomes_of
from ant_nas.search.outcomes import Outcome, TreeKey, best_of_each_tree, pareto_front
from ant_nas.search.study_file import StudySettings
from ant_nas.training.budget import Budget

_MIN_FINAL_GAIN = 1.5
"""A final refinement is worth starting if it can be this many times as long as the trial's."""
_MAX_TIMED_FRONT = 3
"""Against the clock, only this many trees of a Pareto front get a final refinement."""


@dataclass(frozen=True)
class NewTrial:
    pass


@dataclass(frozen=True)
class NewFinal:
    tree: TreeKey
    seconds: float


@dataclass(frozen=True)
class Wait:
    """Others are at work, and may die or bring up a new best tree."""


Move = Entry | NewTrial | NewFinal | Wait | None
"""An entry is one to resume, and None means that the search is over."""


@dataclass(frozen=True)
class Planner:
    settings: StudySettings
    budget: Budget
    started: float
    """When this invocation began."""

    def next_move(self, entries: Sequence[Entry], seconds_left: float, n_workers: int) -> Move:
        trials = [entry.trial for entry in entries if entry.kind == "trial"]
        running = [entry for entry in entries if entry.trial.state == TrialState.RUNNING]
        waiting = next((entry for entry in entries if entry.trial.state == TrialState.WAITING), None)
        outcomes, limit = outcomes_of(entries), self.settings.trials or math.inf
        if not outcomes and not running and (waiting or len(trials) < limit):
            return waiting or NewTrial()  # however late it is, a search ends with a model
        if seconds_left <= 0:
            return None
        if waiting:
            return waiting

        if self.wants_trial(entries, seconds_left, n_workers):
            return NewTrial()
        pending = self._pending_finals(entries, outcomes, seconds_left, n_workers)
        are_trials_open = any(entry.kind == "trial" for entry in running)
        if pending and not (are_trials_open and len(trials) >= limit):
            return NewFinal(pending[0][0], seconds_left / math.ceil(len(pending) / n_workers))
        return Wait() if running else None

    def wants_trial(self, entries: Sequence[Entry], seconds_left: float, n_workers: int) -> bool:
        if sum(entry.kind == "trial" for entry in entries) >= (self.settings.trials or math.inf):
            return False
        outcomes = outcomes_of(entries)
        pending = self._pending_finals(entries, outcomes, seconds_left, n_workers)
        return seconds_left > self._needed_for_a_trial(outcomes, pending, math.ceil(len(pending) / n_workers))

    def _needed_for_a_trial(
        self, outcomes: Sequence[Outcome], pending: list[tuple[TreeKey, Outcome]], n_rounds: int
    ) -> float:
        """A typical trial's time, on top of what is set aside for the pending finals."""
        if self.settings.time is None:
            return 0
        durations = [o.facts["seconds"] for o in self._screened(outcomes)]
        typical = statistics.median(durations) if durations else (self.budget.seconds or 0) / 2
        if not pending:
            return typical
        wanted = n_rounds * max(source.final_seconds for _, source in pending)
        return typical / 2 + min(wanted, self.settings.experimental.final_share * self.settings.time)

    def _screened(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """The completed trials of this budget, the best first."""
        return best_of_each_tree(
            o for o in outcomes if not o.is_final and o.facts["budget"] == self.budget.model_dump()
        )

    def _pending_finals(
        self, entries: Sequence[Entry], outcomes: Sequence[Outcome], seconds_left: float, n_workers: int
    ) -> list[tuple[TreeKey, Outcome]]:
        """The trees that deserve a final refinement and lack one, each with the trial that it stems from."""
        ranked, ensemble = self._screened(outcomes), self.settings.ensemble
        is_timed = self.settings.time is not None
        if self.settings.second_objective:
            front = pareto_front(ranked)
            n_chosen = min(len(front), max(_MAX_TIMED_FRONT, n_workers)) if is_timed else len(front)
            chosen = [front[round(n * (len(front) - 1) / max(1, n_chosen - 1))] for n in range(n_chosen)]
        else:
            n_trees = ensemble.size if ensemble.of == "trials" else 1
            chosen = ranked[: max(n_trees, n_workers - (ensemble.size - n_trees)) if is_timed else n_trees]
        deserving = [
            (outcome.tree, outcome)
            for outcome in chosen
            if min(seconds_left, outcome.final_seconds) > _MIN_FINAL_GAIN * outcome.refinement_seconds
        ]
        # A member can be hurried, and the last of several equal slots is a little short.
        if ensemble.of == "seeds" and ranked and seconds_left > ranked[0].facts["seconds"] / 2:
            deserving += [
                (TreeKey(ranked[0].tree.trial, repeat), ranked[0]) for repeat in range(1, ensemble.size)
            ]
        served = {entry.tree for entry in entries if entry.kind == "final" and self._is_enough(entry)}
        return [(tree, source) for tree, source in deserving if tree not in served]

    def _is_enough(self, final: Entry) -> bool:
        """A final that the clock cut short is continued by the next invocation."""
        facts = final.trial.user_attrs
        return not facts.get("cut_short") or facts.get("finished", math.inf) >= self.started
