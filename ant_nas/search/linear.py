"""The linear model that a frontier is read against. As a tree of one leaf, it is costed like any other."""

import numpy as np
import torch

from ant_nas.data.dataset import Dataset
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.spec import Spec
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.calibration.tuning import tune
from ant_nas.predictor.scoring.evaluation import scan
from ant_nas.predictor.scoring.metrics import Metric
from ant_nas.predictor.signature import Signature
from ant_nas.training.linear import solve

LINEAR_SECONDS = 2.0
"""About this long is needed for the largest fit, on one core."""
_MAX_MACS = 40_000_000
"""The rows are thinned until one pass over them takes no more multiply-accumulates than this."""
_MIN_ROWS = 1_000
"""Thinned to fewer rows, a linear model would be a rival of straw."""


def fit_linear(data: Dataset, metric: Metric | None) -> Tree | None:
    """Fit a logistic or a ridge regression to the real training rows, unless the inputs are too large."""
    signature = Signature.of(data.preprocessing)
    n_outputs = signature.likelihood.n_outputs
    n_rows = _MAX_MACS // (int(np.prod(signature.shape)) * n_outputs)
    if n_rows < min(_MIN_ROWS, len(data.train)):
        return None
    rows = data.train.thinned(n_rows)
    if not rows.y.is_floating_point() and len(rows.y.unique()) < 2:
        return None
    solution = solve(torch.cat([rows.x(chunk).flatten(1) for chunk in rows.chunks()]), rows, n_outputs)

    with seeded(0):
        tree = signature.new_tree(Architecture(solver=Spec(name="linear"))).eval()
    with torch.no_grad():
        for parameter, solved in zip(tree.root.own_part.parameters(), solution, strict=True):
            parameter.copy_(solved)
    held_out = data.validation
    log_reach, outputs = scan([tree], held_out, lambda x, _: tree.root.mixture(x, "single"))
    tree.likelihood.calibrate(log_reach, outputs, held_out.y, held_out.weights)
    tune(tree, held_out, "single", metric)
    return tree
