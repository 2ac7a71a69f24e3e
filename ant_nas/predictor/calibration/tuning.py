"""Fitting how a trained model's distribution becomes its answer, on rows that it was not trained on."""

import math
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import brentq
from scipy.special import expit, logit
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.model.likelihoods import Categorical, CompressedGaussian
from ant_nas.model.mixture import Inference
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.confidence import uncertainty_of
from ant_nas.predictor.scoring.evaluation import predictions_of, scan
from ant_nas.predictor.scoring.metrics import Metric
from ant_nas.predictor.scoring.predictions import Predictions, Thresholds

_N_CUTS = 61
"""Each cut costs an evaluation of the metric, and finer ones would be smoothed away."""
_N_PROBES = 4
"""About so many candidates are tried to find out whether the metric depends on them at all."""
_SMOOTHING = 3.0
"""In cuts. A metric is a jagged function of the threshold, and its highest peak is mostly luck."""
_PRIOR_POWERS = np.linspace(-0.25, 1.25, 13)
_MIN_Z_SCORE = 2.0
"""The best of many cuts often gains one standard error by luck."""
_N_REPEATS = 32
_MAX_ROWS_REPEATED = 500
"""These resolve a probability to 3%, in about the time of a few more cuts."""
_TAIL = 1e-6
_MAX_OFFSET = 3.0
"""In the compressed target's standard deviations."""


def tune(tree: Tree, held_out: Rows, inference: Inference, metric: Metric | None) -> None:
    """Set a classifier's thresholds for the metric, or the offset of a compressed target."""
    likelihood = tree.likelihood
    if isinstance(likelihood, Categorical):
        likelihood.thresholds = None
        if metric:
            likelihood.thresholds = tuned_thresholds(
                predictions_of([tree], held_out, inference), metric, held_out.splitter()
            )
    elif isinstance(likelihood, CompressedGaussian):
        likelihood.offset = 0.0
        fast = packed(tree)
        (means,) = scan(
            [fast], held_out, lambda x, _: [fast(x, inference).expectation(likelihood)], inference
        )
        _fit_offset(likelihood, held_out, means, metric)


def tuned_thresholds(
    predictions: Predictions, metric: Metric, splitter: Splitter = INDEPENDENT
) -> Thresholds:
    """Return those under which the metric is best, or None unless they are clearly better than none."""
    if not predictions.classifies or not np.isfinite(predictions.answers).all():
        return None
    n_classes = predictions.answers.shape[1]

    def loss(thresholds: Thresholds, rows: Predictions = predictions) -> float:
        return metric.loss(metric(replace(rows, thresholds=thresholds)))

    candidates = _cuts(predictions) if n_classes == 2 else _powers_of_the_prior(predictions)
    untuned = loss(None)
    if all(loss(each) == untuned for each in candidates[:: len(candidates) // _N_PROBES]):
        return None
    losses = np.array([loss(each) for each in candidates])
    if not np.isfinite(losses).any():
        return None
    losses = np.where(np.isfinite(losses), losses, losses[np.isfinite(losses)].max())
    smoothed = gaussian_filter1d(losses, _SMOOTHING * len(losses) / _N_CUTS, mode="nearest")
    best = np.flatnonzero(np.isclose(smoothed, smoothed.min(), rtol=0, atol=1e-9))
    tuned = candidates[best[len(best) // 2]]

    def gain(rows: Predictions) -> float:
        return loss(None, rows) - loss(tuned, rows)

    # If the model's own probabilities call for the thresholds, the labels need only agree. If they do not,
    # as they never do for the error, the labels must overrule them beyond chance.
    if gain(_as_if_calibrated(predictions)) > 0:
        return tuned if gain(predictions) > 0 else None
    standard_error = uncertainty_of(gain, predictions, splitter).standard_error
    return tuned if gain(predictions) > _MIN_Z_SCORE * standard_error else None


def _as_if_calibrated(predictions: Predictions) -> Predictions:
    """Repeat the rows, with labels in the proportions that the model gives them."""
    rows = np.arange(0, len(predictions), math.ceil(len(predictions) / _MAX_ROWS_REPEATED))
    levels = (np.arange(_N_REPEATS) + 0.5) / _N_REPEATS
    cumulative = predictions.answers[rows, :-1].cumsum(1)
    labels = np.concatenate([np.searchsorted(each, levels) for each in cumulative])
    return replace(predictions.take(rows.repeat(_N_REPEATS)), truth=labels)


def _cuts(predictions: Predictions) -> list[Thresholds]:
    """Evenly spaced in log-odds, across those of the rows."""
    log_odds = logit(predictions.answers[:, 1].clip(_TAIL, 1 - _TAIL))
    low, high = np.quantile(log_odds, [0.002, 0.998])
    cuts = expit(np.linspace(low - 0.1, high + 0.1, _N_CUTS)).tolist()
    return [(1 - cut, cut) for cut in cuts]


def _powers_of_the_prior(predictions: Predictions) -> list[Thresholds]:
    """The power 0 answers the likeliest class, and 1 treats all classes as equally common."""
    prior = np.average(predictions.answers, axis=0, weights=predictions.weights).clip(_TAIL)
    return [tuple((prior**power / (prior**power).sum()).tolist()) for power in _PRIOR_POWERS]


def _fit_offset(likelihood: CompressedGaussian, rows: Rows, means: Tensor, metric: Metric | None) -> None:
    """Set the offset under which the mean answer is the mean truth, unless the metric prefers medians.

    `means` [N, 1] are of the compressed target. Undone as they are, they would be medians.
    """

    def with_offset(offset: float) -> Predictions:
        likelihood.offset = offset
        return Predictions.of(likelihood, rows, likelihood.expectation(means), means[:, 0])

    def bias(offset: float) -> float:
        predictions = with_offset(offset)
        return predictions.mean(predictions.answers[:, 0] - predictions.truth[:, 0])

    offsets = [0.0]
    if bias(-_MAX_OFFSET) < 0 < bias(_MAX_OFFSET):
        offsets.insert(0, brentq(bias, -_MAX_OFFSET, _MAX_OFFSET, xtol=1e-5))
    if metric:
        offsets.sort(key=lambda offset: metric.loss(metric(with_offset(offset))))
    likelihood.offset = offsets[0]
