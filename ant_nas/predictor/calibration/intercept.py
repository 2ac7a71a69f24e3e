"""Calibration's intercept: a shift of each class's logit, as in Platt scaling.

A temperature cannot mend a classifier that gives one class too much everywhere, as label smoothing, a biased
teacher or a change of the classes' shares over time leave it. The shift goes into the solvers' biases, so it
costs nothing and every export has it.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from ant_nas.data.rows import Rows
from ant_nas.model.exits import exits_of
from ant_nas.model.likelihoods import Categorical
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.predictor.scoring.jackknife import jackknife
from ant_nas.predictor.scoring.predictions import Predictions

_ENDS_IN_A_BIAS = ("linear", "gap", "mlp")
"""Nothing follows the last linear layer of these solvers. Of a user's own, that is not known."""
_MAX_VALUES = 100_000
"""Rows times classes. Each fit then takes some tens of milliseconds."""
_N_FOLDS = 4
_MIN_Z_SCORE = 2.0
"""The rows that choose the shift may also rank the tree, so only a clear gain may count."""
_SCALES = (0.5, 2.0)
"""The temperature has been fitted already, and needs only to make room for the shift."""
_LEAST_PROBABILITY = 1e-30


def fit_intercept(tree: Tree, held_out: Rows) -> None:
    """Shift a classifier's single-path logits, if cross-validation on `held_out` shows that to help."""
    likelihood = tree.likelihood
    leaves = tree.leaves().values()
    # An exit's router is a copy of its solver, and its threshold was fitted to the logits as they are.
    if not isinstance(likelihood, Categorical) or exits_of(tree.root):
        return
    if any(leaf.solver.spec.name not in _ENDS_IN_A_BIAS for leaf in leaves):
        return
    rows = held_out.thinned(max(1, _MAX_VALUES // likelihood.n_outputs))
    predictions = predictions_of([tree], rows, "single")
    if not np.isfinite(predictions.answers).all():
        return
    fitted = _fit(predictions)
    # By Akaike's criterion, less is what so many parameters gain by chance. Most trees are spared the folds.
    if _gains(predictions, fitted).sum() < likelihood.n_outputs:
        return
    if not _holds_on_other_rows(predictions, rows):
        return
    scale, *shifts = fitted.tolist()
    with torch.no_grad():
        likelihood.spread /= scale
        for leaf in leaves:
            last = leaf.solver.last_linear
            assert last
            last.bias.add_(likelihood.spread * likelihood.spread.new_tensor(shifts))


def _holds_on_other_rows(predictions: Predictions, rows: Rows) -> bool:
    splitter = rows.splitter()
    positions = np.arange(len(rows))
    folds = splitter.folds(np.random.default_rng(0).permutation(positions), _N_FOLDS)
    if len(folds) < 2:
        return False
    gains = np.empty(len(rows))
    for fold in folds:
        gains[fold] = _gains(predictions.take(fold), _fit(predictions.take(np.delete(positions, fold))))
    doubt = jackknife(lambda kept: gains[kept].mean(), len(rows), splitter)
    return gains.mean() > _MIN_Z_SCORE * doubt.standard_error


def _fit(predictions: Predictions) -> np.ndarray:
    """Return the scale and then the shifts. A standard normal prior keeps that of a rare class finite."""
    logits = _logits(predictions)
    weights = _weights(predictions)[:, None]
    truth = predictions.truth[:, None] == np.arange(logits.shape[1])

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shifts = parameters[1:]
        log_p = log_softmax(parameters[0] * logits + shifts, axis=1)
        slopes = weights * (np.exp(log_p) - truth)
        loss = shifts @ shifts / 2 - (weights * truth * log_p).sum()
        return loss, np.concatenate([[(slopes * logits).sum()], slopes.sum(0) + shifts])

    start = np.concatenate([[1.0], np.zeros(logits.shape[1])])
    bounds = [_SCALES, *[(None, None)] * logits.shape[1]]
    return minimize(loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-6).x


def _gains(predictions: Predictions, parameters: np.ndarray) -> np.ndarray:
    """Return how much each row's weighted log-likelihood rises."""
    logits = _logits(predictions)
    rises = log_softmax(parameters[0] * logits + parameters[1:], axis=1) - logits
    return _weights(predictions) * rises[np.arange(len(logits)), predictions.truth]


def _logits(predictions: Predictions) -> np.ndarray:
    return np.log(predictions.answers.clip(_LEAST_PROBABILITY))


def _weights(predictions: Predictions) -> np.ndarray:
    weights = predictions.weights
    return np.ones(len(predictions)) if weights is None else weights / weights.mean()
