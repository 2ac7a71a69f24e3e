"""How far a score might move on other rows of the same kind."""

import math
from collections.abc import Callable

import numpy as np
from scipy import stats

from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.predictor.metrics import METRICS, Metric, usual_metrics
from ant_nas.predictor.predictions import Predictions

_LEVEL = 0.95
_N_FOLDS = 20
"""So many folds give the margin to about a sixth, for far fewer evaluations than a bootstrap takes."""


def confidence_intervals(
    predictions: Predictions, chosen: Metric | None = None, splitter: Splitter = INDEPENDENT
) -> dict[str, list[float]]:
    """Give a 95% interval for each metric that these rows are enough for.

    It comes from a jackknife, which leaves out whole groups or blocks of time if the rows have those.
    The error of independent rows has Wilson's interval instead.
    """
    intervals = {}
    for metric in usual_metrics(predictions, chosen, max_ranked_classes=2):
        value = metric(predictions)
        error = 0.0
        if metric is not METRICS["error"] or not splitter.are_independent:
            standard_error, n_folds = jackknife(metric, predictions, splitter)
            error = stats.t.ppf((1 + _LEVEL) / 2, n_folds - 1) * standard_error
        if not math.isfinite(value + error):
            continue
        ends = [value - error, value + error]
        if metric.bounds == (0, 1):  # the jackknife sees no doubt in a perfect score
            ends += _wilson(value, _effective_size(predictions))
        intervals[metric.name] = np.clip([min(ends), max(ends)], *metric.bounds).tolist()
    return intervals


def paired_margin(
    metric: Callable[[Predictions], float], one: Predictions, other: Predictions, splitter: Splitter
) -> float | None:
    """Give half the width of the 95% interval of the difference between two models' scores.

    Both lose the same rows in each fold, so what is hard for both adds no doubt. It is None if the rows
    are too few to tell.
    """
    error, n_folds = _jackknife_by_position(
        lambda kept: metric(one.take(kept)) - metric(other.take(kept)), len(one), splitter
    )
    margin = float(stats.t.ppf((1 + _LEVEL) / 2, n_folds - 1) * error)
    return margin if math.isfinite(margin) else None


def jackknife(
    statistic: Callable[[Predictions], float], predictions: Predictions, splitter: Splitter
) -> tuple[float, int]:
    """Return a statistic's standard error, which is NaN for a single fold, and the number of folds."""
    return _jackknife_by_position(lambda kept: statistic(predictions.take(kept)), len(predictions), splitter)


def _jackknife_by_position(
    statistic: Callable[[np.ndarray], float], n_rows: int, splitter: Splitter
) -> tuple[float, int]:
    rows = np.arange(n_rows)
    shuffled = np.argsort(np.random.default_rng(0).permutation(rows) % _N_FOLDS)
    folds = splitter.folds(shuffled, _N_FOLDS)
    if len(folds) < 2:
        return math.nan, len(folds)
    values = [statistic(np.delete(rows, fold)) for fold in folds]
    return float(np.std(values)) * math.sqrt(len(folds) - 1), len(folds)


def _wilson(share: float, n_rows: float) -> list[float]:
    pull = stats.norm.ppf((1 + _LEVEL) / 2) ** 2 / n_rows
    margin = math.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4)
    return [(share + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1)]


def _effective_size(predictions: Predictions) -> float:
    """Kish's: uneven weights make rows worth fewer."""
    weights = predictions.weights
    return len(predictions) if weights is None else weights.sum() ** 2 / np.square(weights).sum()
