"""Logistic and ridge regressions, as the weights of one linear layer."""

import math
import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor
from torch.nn import functional

from ant_nas.data.rows import Rows

_ABSENT_LOGIT = -30.0
"""A class that none of the rows has is never predicted."""
_PENALTIES = (3_000.0, 1_000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0)
"""On standardised features, from the strongest, which is also the quickest to solve."""
_HELD_OUT = 0.25
"""This share of the rows chooses the penalty."""
_LEAST_DEVIATION = 0.1
"""As a share of the features' mean deviation. A channel that is nearly dead must not be blown up."""


def solve(features: Tensor, rows: Rows, n_outputs: int, penalty: float = 1.0) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias that predict the rows' targets from `features`, under an L2 penalty."""
    x = features.numpy()
    y = rows.y.numpy()
    weights = rows.relative_weights().numpy()
    solution = np.zeros((n_outputs, x.shape[1] + 1), np.float32)
    if rows.y.is_floating_point():
        ridge = Ridge(penalty).fit(x, y, sample_weight=weights)
        solution[:] = np.column_stack([ridge.coef_.reshape(n_outputs, -1), ridge.intercept_])
    else:
        classes = np.unique(y)
        solution[:, -1] = _ABSENT_LOGIT
        solution[classes] = 0
        if len(classes) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model = LogisticRegression(C=1 / penalty).fit(x, y, sample_weight=weights)
            # Of two classes, scikit-learn gives only the second a row.
            solution[classes[-len(model.coef_) :]] = np.column_stack([model.coef_, model.intercept_])
    return torch.from_numpy(solution[:, :-1]), torch.from_numpy(solution[:, -1])


def solve_with_best_penalty(features: Tensor, rows: Rows, n_outputs: int) -> tuple[Tensor, Tensor]:
    """Solve on standardised features, and return the layer for the features as they are."""
    center = features.mean(0)
    deviation = features.std(0, correction=0)
    deviation = deviation.clamp(min=_LEAST_DEVIATION * deviation.mean().item() or 1.0)
    standardised = (features - center) / deviation
    weight, bias = solve(standardised, rows, n_outputs, _best_penalty(standardised, rows, n_outputs))
    weight = weight / deviation
    return weight, bias - weight @ center


def _best_penalty(features: Tensor, rows: Rows, n_outputs: int) -> float:
    """Weaken the penalty until the loss on held-out rows stops falling."""
    splitter = rows.splitter()
    positions = np.arange(len(rows))
    if not splitter.can_split(positions):
        return _PENALTIES[len(_PENALTIES) // 2]
    known, held_out = map(torch.from_numpy, splitter.split(positions, _HELD_OUT))
    best = _PENALTIES[0]
    lowest = math.inf
    for penalty in _PENALTIES:
        weight, bias = solve(features[known], rows.take(known), n_outputs, penalty)
        loss = _loss(functional.linear(features[held_out], weight, bias), rows.take(held_out))
        if loss >= lowest:
            break
        best = penalty
        lowest = loss
    return best


def _loss(outputs: Tensor, rows: Rows) -> float:
    if rows.y.is_floating_point():
        return rows.mean((outputs - rows.y).square().sum(1)).item()
    return rows.mean(functional.cross_entropy(outputs, rows.y, reduction="none")).item()
