"""The trivial model, which gives every row the same answer."""

from dataclasses import replace

import numpy as np
import torch

from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.likelihoods import Gaussian
from ant_nas.predictor.scoring.evaluation import likelihood_for, predictions_of_targets
from ant_nas.predictor.scoring.metrics import Metric
from ant_nas.predictor.scoring.predictions import Predictions, Thresholds, true_quantities

_ALWAYS = 1e-12
"""A threshold that any probability passes."""


def baseline_predictions(data: Dataset, rows: Rows, metric: Metric | None = None) -> Predictions:
    """The shares of the classes in the training rows, or their targets' means and variances.

    Of two classes it answers the commoner, unless the other does better by the metric, as it can by F1.
    """
    predictions = _constant(data, rows)
    if metric is None or predictions.positive is None:
        return predictions
    held_out = _constant(data, data.validation)
    options: list[Thresholds] = [None, (_ALWAYS, 1.0), (1.0, _ALWAYS)]
    best = min(options, key=lambda each: metric.loss(metric(replace(held_out, thresholds=each))))
    return replace(predictions, thresholds=best)


def _constant(data: Dataset, rows: Rows) -> Predictions:
    likelihood = likelihood_for(data.preprocessing)
    train = data.train
    weights = None if train.weights is None else train.weights.cpu().numpy()
    y = train.y.cpu()
    if not isinstance(likelihood, Gaussian):
        counts = np.bincount(y.numpy(), weights, minlength=likelihood.n_outputs)
        shares = torch.from_numpy(counts / counts.sum())
        return predictions_of_targets(likelihood, rows, shares.expand(len(rows), -1))
    mean = np.average(y.numpy(), axis=0, weights=weights)
    variance = np.average(np.square(y.numpy() - mean), axis=0, weights=weights)
    moments = torch.from_numpy(np.concatenate([mean, variance]))
    predictions = predictions_of_targets(likelihood, rows, moments.expand(len(rows), -1))
    own_mean = np.average(true_quantities(likelihood, train), axis=0, weights=weights)
    return replace(predictions, answers=np.broadcast_to(own_mean, predictions.answers.shape))
