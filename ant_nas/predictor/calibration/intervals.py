"""Prediction intervals, by split conformal prediction with normalised residuals (Lei et al., 2018).

A ridge regression, fitted to the training rows' residuals, says how large each input's residual tends to
be. The quantiles of held-out residuals, in units of that size, then give the ends.
"""

import numpy as np
import torch
from scipy.special import ndtri
from sklearn.linear_model import Ridge
from torch import Tensor

from ant_nas.common.schema import Schema
from ant_nas.data.rows import Rows
from ant_nas.model.mixture import Inference, Mixture
from ant_nas.model.packing import packed
from ant_nas.model.readable import is_readable
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import scan

_MIN_ROWS = 10
_MAX_ROWS = 5_000
_PENALTIES = (30.0, 300.0, 3_000.0, 30_000.0)
_FLOOR = 0.25
"""The share of the mean residual that is added to each, so that no logarithm is of nearly 0."""
_CLIP = 3.0
_EMPHASIS = 3.0
"""A factor on the features that come from the tree, under which the penalty spares them."""
_FEATURES_A_TARGET = 3
"""So many come from the tree."""
_MAX_LOG_SIZE = 2.5
_GRID = np.linspace(-3, 3, 49)
"""The levels at which quantiles are stored, as z-scores."""


class Intervals(Schema):
    """Each field has a row for each target."""

    weights: tuple[tuple[float, ...], ...]
    """With `biases`, they give the logarithm of a residual's size from `_features`."""
    biases: tuple[float, ...]
    quantiles: tuple[tuple[float, ...], ...]
    """Of the held-out residuals divided by their sizes, at the levels of `_GRID`."""

    @classmethod
    def fit(cls, tree: Tree, train: Rows, held_out: Rows, inference: Inference) -> "Intervals | None":
        """None if too few rows are held out, or the tree has diverged."""
        if len(held_out) < _MIN_ROWS:
            return None
        train = train.thinned(_MAX_ROWS)
        features, residuals = _residuals(tree, train, inference)
        held_features, held_residuals = _residuals(tree, held_out, inference)
        if not all(np.isfinite(each).all() for each in (features, residuals, held_features, held_residuals)):
            return None
        sizes = np.abs(residuals) / np.abs(residuals).mean(0).clip(1e-12)
        log_sizes = np.log(sizes + _FLOOR)
        held_weights = held_out.relative_weights().cpu().numpy()

        def fitted(penalty: float) -> Intervals:
            ridge = Ridge(penalty).fit(features, log_sizes)
            weights = ridge.coef_.reshape(-1, features.shape[1])
            return cls(weights=weights.tolist(), biases=ridge.intercept_.tolist(), quantiles=())

        def laplace_nll(model: Intervals) -> float:
            """At the best common factor on the sizes, and up to a constant."""
            sizes = model._sizes(held_features)
            factors = np.average(np.abs(held_residuals) / sizes, axis=0, weights=held_weights)
            return np.average(np.log(sizes * factors.clip(1e-12)).sum(1), weights=held_weights)

        best = min(map(fitted, _PENALTIES), key=laplace_nll)
        normalised = held_residuals / best._sizes(held_features)
        quantiles = tuple(_quantiles(column, held_weights) for column in normalised.T)
        return best.model_copy(update={"quantiles": quantiles})

    def quantile(self, x: Tensor, mixture: Mixture, level: float) -> Tensor:
        """The standardised value [N, T] below which each target falls with probability `level`."""
        reads_columns = len(self.weights[0]) > _FEATURES_A_TARGET * len(self.weights)
        features, means = _features(x if reads_columns else x[:, :0], mixture)
        factors = [_extended(ndtri(level), _GRID, np.array(row)) for row in self.quantiles]
        return means + torch.from_numpy(self._sizes(features.numpy()) * factors)

    def centred(self) -> "Intervals":
        """Return intervals as wide, for a tree that has learned the held-out rows and lost its bias there."""
        quantiles = np.array(self.quantiles)
        means = np.average(quantiles, axis=1, weights=np.exp(-np.square(_GRID) / 2), keepdims=True)
        return self.model_copy(update={"quantiles": tuple(map(tuple, (quantiles - means).tolist()))})

    def _sizes(self, features: np.ndarray) -> np.ndarray:
        log_sizes = features @ np.transpose(self.weights) + self.biases
        return np.exp(log_sizes.clip(-_MAX_LOG_SIZE, _MAX_LOG_SIZE))


def _residuals(tree: Tree, rows: Rows, inference: Inference) -> tuple[np.ndarray, np.ndarray]:
    tree = packed(tree)
    # A readable tree's inputs are in the user's units, which the regression could not weigh alike.
    n_columns = 0 if is_readable(tree.root) else None
    features, means = scan(
        [tree], rows, lambda x, _: _features(x[:, :n_columns], tree(x, inference)), inference
    )
    return features.numpy(), (rows.y.cpu() - means).numpy()


def _features(x: Tensor, mixture: Mixture) -> tuple[Tensor, Tensor]:
    """What a residual's size is predicted from, and the means [N, T]. Pixels say too little to be used."""
    moments = (mixture.log_reach.exp().unsqueeze(2) * mixture.outputs).sum(1)
    means, log_variances = moments.cpu().double().chunk(2, dim=1)
    clipped = means.clamp(-_CLIP, _CLIP)
    features = [_EMPHASIS * each for each in (clipped, clipped.abs(), log_variances / 2)]
    if x.ndim == 2 and x.shape[1]:
        columns = x.cpu().double().clamp(-_CLIP, _CLIP)
        features += [columns, _EMPHASIS * columns.square().mean(1, keepdim=True).sqrt()]
    return torch.cat(features, dim=1), means


def _quantiles(values: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    """With equal weights, a new value is below the kth of n with probability k / (n + 1)."""
    order = values.argsort()
    shares = weights[order].astype(np.float64)
    levels = (shares.cumsum() - shares / 2 + 0.5) / (len(values) + 1)
    return tuple(_extended(z, ndtri(levels), values[order]) for z in _GRID)


def _extended(z: float, z_scores: np.ndarray, values: np.ndarray) -> float:
    """Interpolate and, past the last of the values, go on as a Gaussian's tail would."""
    nearest = np.clip(z, z_scores[0], z_scores[-1])
    value = np.interp(nearest, z_scores, values)
    median = np.interp(0, z_scores, values)
    return float(value if nearest in (z, 0) else median + (value - median) * z / nearest)


def mixture_quantile(mixture: Mixture, level: float) -> Tensor:
    """As `Intervals.quantile`, for a model that has none: from its own Gaussians, by bisection."""
    mean, log_variance = mixture.outputs.double().chunk(2, dim=-1)
    deviation = (log_variance / 2).exp()
    weights = mixture.log_reach.double().softmax(1).unsqueeze(2)
    of_leaves = mean + deviation * torch.special.ndtri(torch.tensor(level, dtype=torch.float64))
    low = of_leaves.amin(1)
    high = of_leaves.amax(1)
    for _ in range(40):
        middle = (low + high) / 2
        is_below = (weights * torch.special.ndtr((middle.unsqueeze(1) - mean) / deviation)).sum(1) < level
        low = torch.where(is_below, middle, low)
        high = torch.where(is_below, high, middle)
    return (low + high) / 2
