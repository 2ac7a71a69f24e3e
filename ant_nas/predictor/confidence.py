"""How far a score might move on other rows of the same kind."""

import math

import numpy as np
from scipy import stats

from ant_nas.predictor.metrics import METRICS, Metric, usual_metrics
from ant_nas.predictor.predictions import Predictions

_LEVEL = 0.95
_N_GROUPS = 20


def confidence_intervals(predictions: Predictions, chosen: Metric | None = None) -> dict[str, list[float]]:
    """A 95% interval for each metric that these rows are enough for.

    The error's is Wilson's. The others are from a jackknife that leaves out a twentieth of the rows at
    a time, which takes far fewer evaluations than a bootstrap.
    """
    wanted = usual_metrics(predictions, chosen, max_ranked_classes=2)
    jackknifed = [metric for metric in wanted if metric is not METRICS["error"]]
    errors = _jackknife(predictions, jackknifed)
    intervals = {}
    for metric in wanted:
        value = metric(predictions)
        error = errors.get(metric, 0.0)
        if not math.isfinite(value + error):
            continue
        ends = [value - error, value + error]
        if metric.bounds == (0, 1):  # the jackknife sees no doubt in a perfect score
            ends += _wilson(value, _effective_size(predictions))
        intervals[metric.name] = np.clip([min(ends), max(ends)], *metric.bounds).tolist()
    return intervals


def _jackknife(predictions: Predictions, wanted: list[Metric]) -> dict[Metric, float]:
    """Each metric's margin of error."""
    n_groups = min(_N_GROUPS, len(predictions))
    if n_groups < 2:
        return dict.fromkeys(wanted, math.nan)
    groups = np.random.default_rng(0).permutation(len(predictions)) % n_groups
    samples = (predictions.take(groups != group) for group in range(n_groups))
    values = np.array([[metric(sample) for metric in wanted] for sample in samples])
    margins = stats.t.ppf((1 + _LEVEL) / 2, n_groups - 1) * values.std(0) * math.sqrt(n_groups - 1)
    return dict(zip(wanted, margins, strict=True))


def _wilson(share: float, n_rows: float) -> list[float]:
    pull = stats.norm.ppf((1 + _LEVEL) / 2) ** 2 / n_rows
    margin = math.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4)
    return [(share + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1)]


def _effective_size(predictions: Predictions) -> float:
    """Kish's: uneven weights make rows worth fewer."""
    weights = predictions.weights
    return len(predictions) if weights is None else weights.sum() ** 2 / np.square(weights).sum()
