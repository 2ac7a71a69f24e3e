"""What scores are compared with, and the warnings about a model that looks better than it is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ant_nas.common.errors import count, listing
from ant_nas.config.problem import Problem
from ant_nas.predictor.scoring.baseline import baseline_predictions
from ant_nas.predictor.scoring.jackknife import MIN_UNITS
from ant_nas.predictor.scoring.metrics import Metric, Scores, measure
from ant_nas.predictor.scoring.predictions import Predictions

_ENOUGH_TO_MISS = 3
"""A class with fewer rows than this may be missed by chance."""


def baseline_scores(problem: Problem, metric: Metric | None) -> dict[str, Scores | None]:
    splits = {"validation": problem.data.selection, "test": problem.test}
    return {
        split: measure(baseline_predictions(problem.data, rows, metric), metric) if rows else None
        for split, rows in splits.items()
    }


def no_better_than_baseline(
    metric: Metric, scores: Scores, confidence: Mapping[str, Sequence[float]], baseline: Scores, split: str
) -> list[str]:
    """A sentence, unless the model's whole confidence interval is on the good side of the baseline."""
    if metric.name not in scores or metric.name not in baseline:
        return []
    trivial = metric.loss(baseline[metric.name])
    value = scores[metric.name]
    if metric.loss(value) >= trivial:
        degree = "no better"
    elif max(map(metric.loss, confidence.get(metric.name, [value]))) >= trivial:
        degree = "not clearly better"
    else:
        return []
    return [f"By its {split} {metric.noun}, the model is {degree} than giving every row the same answer."]


def never_predicted(predictions: Predictions, labels: Sequence[object], split: str) -> list[str]:
    counts = np.bincount(predictions.truth, minlength=len(labels))
    missed = np.setdiff1d(np.flatnonzero(counts >= _ENOUGH_TO_MISS), predictions.decisions)
    if not len(missed):
        return []
    names = listing([repr(labels[n]) for n in missed], 5)
    return [
        f"The model never predicts {names}, which is the truth in "
        f"{count(int(counts[missed].sum()), f'{split} row')}. "
        "If a rare class matters, search with --metric balanced_error or --metric f1."
    ]


def too_few_for_intervals(
    problem: Problem, metric: Metric, confidence: Mapping[str, Sequence[float]]
) -> list[str]:
    """A sentence, if the test rows' groups or times are why the score has no interval."""
    test = problem.test
    if test is None or test.splitter().are_independent or metric.name in confidence:
        return []
    if test.groups is None:
        reason = "The test rows are worth too few independent periods"
    elif "nll" in confidence:  # The groups are enough, but the metric is undefined without one of them.
        return []
    else:
        n_groups = len(np.unique(test.groups))
        units = count(n_groups, "group") + (" of very uneven size" if n_groups > MIN_UNITS else "")
        reason = f"The test rows are of {units}, which is too few"
    remedy = "Go by the folds too." if problem.study.settings.folds else "--folds 5 scores on more of them."
    return [f"{reason} for a confidence interval, so the score could be far off. {remedy}"]


def unscored_folds(folds: Mapping[str, Any] | None) -> list[str]:
    """From the `folds` of `result.json`."""
    each = folds["each"] if folds else []
    sentences = [f"Fold {n} failed: {fold['failure']}" for n, fold in enumerate(each, 1) if fold["failure"]]
    if n_left := sum(not fold["scores"] and not fold["failure"] for fold in each):
        sentences.append(
            f"The search ended before {n_left} of the {len(each)} folds. Run the same command again."
        )
    return sentences
