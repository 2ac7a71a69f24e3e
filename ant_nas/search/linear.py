"""The linear model that a frontier is read against. As a tree of one leaf, it is costed like any other."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.spec import Spec
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.metrics import Metric
from ant_nas.predictor.scoring import scan
from ant_nas.predictor.signature import Signature
from ant_nas.predictor.tuning import tune

LINEAR_SECONDS = 2.0
"""About this long is needed for the largest fit, on one core."""
_MAX_MACS = 40_000_000
"""The rows are thinned until one pass over them takes no more multiply-accumulates than this."""
_MIN_ROWS = 1_000
"""Thinned to fewer rows, a linear model would be a rival of straw."""
_ABSENT_LOGIT = -30.0
"""A class that none of the rows has is never predicted."""


def fit_linear(data: Dataset, metric: Metric | None) -> Tree | None:
    """Fit a logistic or a ridge regression to the real training rows, unless the inputs are too large."""
    signature = Signature.of(data.preprocessing)
    n_outputs = signature.likelihood.n_outputs
    n_rows = _MAX_MACS // (int(np.prod(signature.shape)) * n_outputs)
    if n_rows < min(_MIN_ROWS, len(data.train)):
        return None
    rows = data.train.thinned(n_rows)
    x = torch.cat([rows.x(chunk).flatten(1) for chunk in rows.chunks()]).numpy()
    if data.preprocessing.targets.task == "regression":
        ridge = Ridge().fit(x, rows.y.numpy(), sample_weight=rows.relative_weights().numpy())
        solution = np.column_stack([ridge.coef_.reshape(n_outputs, -1), ridge.intercept_])
    elif len(rows.y.unique()) > 1:
        solution = _logistic(x, rows, n_outputs)
    else:
        return None

    with seeded(0):
        tree = signature.new_tree(Architecture(solver=Spec(name="linear"))).eval()
    weight, bias = tree.root.own_part.parameters()
    with torch.no_grad():
        weight.copy_(torch.from_numpy(solution[:, :-1]))
        bias.copy_(torch.from_numpy(solution[:, -1]))
    held_out = data.validation
    log_reach, outputs = scan([tree], held_out, lambda x, _: tree.root.mixture(x, "single"))
    tree.likelihood.calibrate(log_reach, outputs, held_out.y, held_out.weights)
    tune(tree, held_out, "single", metric)
    return tree


def _logistic(x: np.ndarray, rows: Rows, n_classes: int) -> np.ndarray:
    """Return each class's weights and then its bias, [n_classes, n_features + 1]."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression().fit(x, rows.y.numpy(), sample_weight=rows.relative_weights().numpy())
    solution = np.zeros((n_classes, x.shape[1] + 1))
    solution[:, -1] = _ABSENT_LOGIT
    solution[model.classes_] = 0
    # Of two classes, scikit-learn gives only the second a row.
    solution[model.classes_[-len(model.coef_) :]] = np.column_stack([model.coef_, model.intercept_])
    return solution
