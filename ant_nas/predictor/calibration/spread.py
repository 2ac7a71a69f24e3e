"""Carrying a tree's calibration over to its refit, for which no held-out rows are left."""

import math
from collections.abc import Callable

from scipy.optimize import brentq
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.model.likelihoods import Categorical, Likelihood
from ant_nas.model.mixture import Inference
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import scan

_MAX_LOG_SPREAD = math.log(10)
"""Calibration keeps its factor between a tenth and ten, and so does a refit."""


def keep_uncertainty(tree: Tree, scored: Tree, known: Rows, inference: Inference) -> None:
    """Set the tree's spread so that it is as unsure as the scored tree, of rows that both have learned.

    More training makes a tree surer than it is right. The thresholds and the prediction intervals were
    fitted to the scored tree's uncertainty, so with that they stay valid too.
    """
    likelihood = tree.likelihood

    def uncertainty_by_spread(each: Tree) -> Callable[[float], float]:
        fast = packed(each)
        log_reach, outputs = scan([fast], known, lambda x, _: fast.root.mixture(x, inference), inference)

        def uncertainty(log_spread: float) -> float:
            widened = likelihood.widen(outputs, outputs.new_tensor(log_spread).exp())
            return (log_reach.exp() * _entropies(widened, likelihood)).sum(1).mean().item()

        return uncertainty

    wanted = uncertainty_by_spread(scored)(math.log(scored.likelihood.spread.item()))
    uncertainty = uncertainty_by_spread(tree)
    if uncertainty(-_MAX_LOG_SPREAD) < wanted < uncertainty(_MAX_LOG_SPREAD):
        log_spread = brentq(
            lambda each: uncertainty(each) - wanted, -_MAX_LOG_SPREAD, _MAX_LOG_SPREAD, xtol=1e-3
        )
        likelihood.spread.fill_(math.exp(log_spread))


def _entropies(outputs: Tensor, likelihood: Likelihood) -> Tensor:
    """Return each leaf's entropy [N, L], up to a constant and a factor."""
    if isinstance(likelihood, Categorical):
        return -(outputs.softmax(-1) * outputs.log_softmax(-1)).sum(-1)
    return outputs[..., likelihood.n_outputs :].mean(-1)
