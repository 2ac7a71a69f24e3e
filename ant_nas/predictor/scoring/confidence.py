"""How far a score might move on other rows of the same kind."""

import math
from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from ant_nas.data.rows import Rows
from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.model.mixture import Inference
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.predictor.scoring.jackknife import LEVEL, Uncertainty, jackknife
from ant_nas.predictor.scoring.metrics import METRICS, Metric, usual_metrics
from ant_nas.predictor.scoring.predictions import Predictions

Score = Callable[[Predictions], float]


def confidence_intervals(
    predictions: Predictions, chosen: Metric | None = None, splitter: Splitter = INDEPENDENT
) -> dict[str, list[float]]:
    """Give a 95% interval for each metric that these rows are enough for."""
    metrics = usual_metrics(predictions, chosen, max_ranked_classes=2)
    intervals = {metric.name: confidence_interval(predictions, metric, splitter) for metric in metrics}
    return {name: ends for name, ends in intervals.items() if ends}


def confidence_interval(predictions: Predictions, metric: Metric, splitter: Splitter) -> list[float] | None:
    """Give the ends of a 95% interval, unless the rows, their groups or their periods are too few.

    It comes from a jackknife, which leaves out whole groups or blocks of time if the rows have those.
    The error of independent rows has Wilson's interval instead.
    """
    value = metric(predictions)
    if not math.isfinite(value):
        return None
    ends = [value]
    if metric is not METRICS["error"] or not splitter.are_independent:
        uncertainty = uncertainty_of(metric, predictions, splitter)
        if not uncertainty.is_reportable:
            return None
        margin = uncertainty.margin
        if splitter.are_independent:
            ends += [value - margin, value + margin]
        else:
            ends += skewed_ends(value, margin, metric.bounds)
    if metric.bounds == (0, 1):  # the jackknife sees no doubt in a perfect score
        ends += _wilson(value, _effective_size(predictions))
    low, high = metric.bounds
    if metric is METRICS["nll"] and predictions.classifies:  # Only a density can be above 1.
        low = 0
    return np.clip([min(ends), max(ends)], low, high).tolist()


def uncertainty_of(score: Score, predictions: Predictions, splitter: Splitter) -> Uncertainty:
    return jackknife(lambda kept: score(predictions.take(kept)), len(predictions), splitter)


def paired_uncertainty(score: Score, one: Predictions, other: Predictions, splitter: Splitter) -> Uncertainty:
    """Return that of the difference between two models' scores.

    Both lose the same rows in each fold, so what is hard for both adds no doubt.
    """
    return jackknife(lambda kept: score(one.take(kept)) - score(other.take(kept)), len(one), splitter)


def paired_margin(score: Score, one: Predictions, other: Predictions, splitter: Splitter) -> float | None:
    """Give the gap between two models' scores that chance could make, or None if the rows cannot be parted.

    This is for decisions, which cannot be put off. Over few groups it is wide, but too rough to report.
    """
    margin = paired_uncertainty(score, one, other, splitter).margin
    return margin if math.isfinite(margin) else None


def ranking_noise(
    one: Tree, other: Tree, rows: Rows, inference: Inference, metric: Metric | None
) -> float | None:
    """Return the `paired_margin` of two trees, by what ranks them: the user's metric, or else the NLL."""
    ones = predictions_of([one], rows, inference)
    others = predictions_of([other], rows, inference)
    return paired_margin(metric or METRICS["nll"], ones, others, rows.splitter())


def skewed_ends(value: float, margin: float, bounds: tuple[float, float]) -> list[float]:
    """Lay a margin off on the scale of log-odds or of logarithms, if the metric's bounds call for one.

    A few groups are much harder than the rest. A sample without them has both a low error and a low spread,
    so an interval that is symmetric ends too soon.
    """
    margins = np.array([-margin, margin])
    if bounds == (0, 1) and 0 < value < 1:
        return expit(logit(value) + margins / (value * (1 - value))).tolist()
    if bounds == (0, math.inf) and value > 0:
        return (value * np.exp(margins / value)).tolist()
    return np.clip(value + margins, *bounds).tolist()


def _wilson(share: float, n_rows: float) -> list[float]:
    pull = stats.norm.ppf((1 + LEVEL) / 2) ** 2 / n_rows
    margin = math.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4)
    return [(share + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1)]


def _effective_size(predictions: Predictions) -> float:
    """Kish's: uneven weights make rows worth fewer."""
    weights = predictions.weights
    return len(predictions) if weights is None else weights.sum() ** 2 / np.square(weights).sum()
