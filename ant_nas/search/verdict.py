"""Whether a search has bought anything: its winner against its first trial, on the same rows."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.config.problem import Problem
from ant_nas.data.rows import Rows
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.confidence import paired_uncertainty, ranking_noise
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.predictor.scoring.metrics import Metric, shown_metric
from ant_nas.predictor.scoring.predictions import Predictions
from ant_nas.predictor.storing import store
from ant_nas.search.policy.selection import first_trial
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run

log = logging.getLogger(__name__)

Outcome = Literal["better", "worse", "unclear", "same"]


class Verdict(Schema):
    """The `search` of `result.json`. docs/formats.md explains each key."""

    first_trial: int
    split: Literal["test", "validation"]
    metric: str
    first: float
    winner: float
    difference: float
    confidence: list[float] | None
    outcome: Outcome
    same_tree: bool
    refined: bool
    refitted: bool
    noise: float | None


@dataclass(frozen=True)
class Contest:
    """A run's winner, and the finished trees that it was chosen from."""

    run: Run
    problem: Problem
    metric: Metric | None
    """The user's, if there is one."""
    rivals: Sequence[TrialResult]
    chosen: Sequence[TrialResult]
    refit_progress: float
    winner_on_test: Callable[[], Predictions]
    _trees: dict[str, Tree] = field(default_factory=dict)
    """Each is loaded once, since hundreds of leaves take a second to build."""

    def verdict(self) -> dict[str, Any] | None:
        """Compare the two, unless the run already has for these models and rows.

        There is no verdict if the first trial's model is gone, or the rows leave the metric undefined.
        """
        if (first := first_trial(self.rivals)) is None:
            return None
        others = [each for each in self.rivals if each.label != first.label]
        best_other = min(others, key=lambda each: each.values, default=None)
        subject = {
            "labels": [each.label for each in (first, *self.chosen)],
            "best_other": best_other and best_other.label,
            "refit_share": self.refit_progress,
            "rows": self.problem.test.fingerprint() if self.problem.test else None,
        }
        # An interrupted search is judged on the validation rows, which must not make it forget the test's.
        key = "test_verdict" if self.problem.test else "validation_verdict"
        try:
            return self.run.outer.remembered(key, subject, lambda: self._compare(first, best_other))
        except InputError as error:
            log.warning(f"{error} The winner is not compared with the first trial.")
            return None

    def _compare(self, first: TrialResult, best_other: TrialResult | None) -> dict[str, Any] | None:
        test = self.problem.test
        rows = test or self.problem.data.selection
        metric = shown_metric(self.metric, self.problem.data.preprocessing.targets.task)
        # A refit has trained on the validation rows, so those score the trees from before it.
        winners = self.winner_on_test() if test else self._predictions(self.chosen, rows)
        is_refitted = bool(test and self.refit_progress)
        is_same = [each.label for each in self.chosen] == [first.label] and not is_refitted
        firsts = winners if is_same else self._predictions([first], rows)
        first_score = metric(firsts)
        winners_score = metric(winners)
        difference = winners_score - first_score
        if not math.isfinite(difference):
            return None
        doubt = None if is_same else paired_uncertainty(metric, winners, firsts, rows.splitter())
        margin = doubt.margin if doubt and doubt.is_reportable else None
        return Verdict(
            first_trial=first.tree.trial,
            split="test" if test else "validation",
            metric=metric.name,
            first=first_score,
            winner=winners_score,
            difference=difference,
            confidence=None if margin is None else [difference - margin, difference + margin],
            outcome="same" if is_same else _outcome(metric.loss(difference), margin),
            same_tree=[each.tree for each in self.chosen] == [first.tree],
            refined=any(each.kind != "trial" for each in self.chosen),
            refitted=is_refitted,
            noise=self._noise(first, best_other) if best_other else None,
        ).model_dump()

    def _noise(self, first: TrialResult, other: TrialResult) -> float | None:
        inference = self.problem.study.settings.inference
        rows = self.problem.data.selection
        return ranking_noise(self._tree(first), self._tree(other), rows, inference, self.metric)

    def _predictions(self, members: Sequence[TrialResult], rows: Rows) -> Predictions:
        trees = [self._tree(each) for each in members]
        return predictions_of(trees, rows, self.problem.study.settings.inference)

    def _tree(self, result: TrialResult) -> Tree:
        if result.label not in self._trees:
            (member,), _ = store.load(self.run.folder.model(result.label))
            self._trees[result.label] = member.tree
        return self._trees[result.label]


def _outcome(added_loss: float, margin: float | None) -> Outcome:
    if margin is None or abs(added_loss) <= margin:
        return "unclear"
    return "better" if added_loss < 0 else "worse"
