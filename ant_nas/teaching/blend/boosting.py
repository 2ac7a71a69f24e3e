"""Gradient boosting of oblivious trees, as in CatBoost (Prokhorenkova et al., 2018), for all folds at once.

A library's booster would have to be pickled to be stored, and would not open after its next upgrade. These
trees are a few tensors, which also label many rows quickly.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ant_nas.common.budget import Budget
from ant_nas.model.modules.experts import Forest
from ant_nas.teaching.blend.folds import N_FOLDS, Expert, Folds

_DEPTH = 5
_RATE = 0.1
_N_BINS = 64
_L2 = 3.0
"""The depth is small and the rate high for speed. The penalty is CatBoost's default."""
_PATIENCE = 40
"""The folds' loss is noisy, so a few rounds without a gain mean nothing."""
_FAR_BEHIND = 1.7
"""With so many times the networks' loss, a forest would get no share of the blend."""
_MAX_ROWS = 20_000
_ROWS_A_TREE = 1_500
"""A tree's questions are chosen on so many rows at most, and its leaves' values on all."""
_FEATURES_A_LEVEL = 16
"""Trying a sample of the features keeps a wide table's rounds short."""
_SKETCH = 2
"""Questions are chosen on this many random mixtures of the gradients (Iosipoi and Vakhrushev, 2022)."""


class _Round(NamedTuple):
    """One tree for each member."""

    features: Tensor
    """[depth, M]"""
    bins: Tensor
    """[depth, M]. A row goes right if its feature is in a higher bin."""
    values: Tensor
    """[M, leaves, K]"""


def fit_forest(folds: Folds, n_rounds: int, budget: Budget, rival_loss: float) -> Expert:
    """Stop by the loss on the folds, and join the members' trees into one forest.

    Boosting that is far behind `rival_loss` after a quarter of its rounds or time ends there.
    """
    review = budget.share(1 / 4)
    booster = _Booster(folds)
    rounds: list[_Round] = []
    losses: list[float] = []
    best = booster.held_outputs
    n_used = 0
    while not rounds or (len(rounds) < min(n_rounds, n_used + _PATIENCE) and budget.left > 0):
        rounds.append(booster.add_round())
        losses.append(folds.loss(folds.answers(booster.held_outputs)))
        if losses[-1] == min(losses):
            best = booster.held_outputs
            n_used = len(rounds)
        is_reviewed = len(rounds) > n_rounds / 4 or review.left < 0
        if is_reviewed and min(losses) > _FAR_BEHIND * rival_loss:
            break
    features, bins, values = zip(*rounds[:n_used], strict=True)
    options = {"trees": n_used * N_FOLDS, "depth": _DEPTH}
    forest = Forest(len(booster.edges), folds.n_outputs, **options)
    weights = {
        "features": torch.cat(features, dim=1),
        "thresholds": booster.edges[torch.cat(features, dim=1), torch.cat(bins, dim=1)].unsqueeze(2),
        "values": torch.cat(values) / N_FOLDS,
        "bias": booster.bias.view(1, 1, -1),
    }
    forest.load_state_dict(weights)
    return Expert("forest", options, forest, best)


class _Booster:
    def __init__(self, folds: Folds) -> None:
        self._folds = folds
        is_held = torch.isin(torch.arange(len(folds.rows)), folds.held)
        others = (~is_held).nonzero().flatten()
        positions = torch.cat([folds.held.flatten(), others[torch.randperm(len(others))[:_MAX_ROWS]]])
        columns = folds.rows.x(positions).T.contiguous()
        self.edges = _bin_edges(columns)
        self._bins = torch.searchsorted(self.edges, columns)
        self._targets = folds.targets(positions)
        n_copies = torch.bincount(positions)[positions]  # A small fold repeats its rows.
        own_weights = folds.rows.take(positions).relative_weights() / n_copies
        self._weights = (folds.may_learn(positions, N_FOLDS) * own_weights).unsqueeze(2)
        mean = (self._targets * own_weights.unsqueeze(1)).mean(0)
        self.bias = mean.clamp(min=1e-6).log() if folds.classifies else mean
        self._outputs = self.bias.repeat(N_FOLDS, len(positions), 1)
        self._members = torch.arange(N_FOLDS)

    @property
    def held_outputs(self) -> Tensor:
        held = self._folds.held
        return self._outputs[:, : held.numel()].unflatten(1, held.shape)[self._members, self._members]

    def add_round(self) -> _Round:
        answers = self._folds.answers(self._outputs)
        residuals = (self._targets - answers) * self._weights
        curvature = self._weights * (answers * (1 - answers) if self._folds.classifies else 1)
        sample = torch.randperm(residuals.shape[1])[: min(_ROWS_A_TREE, residuals.shape[1] * 2 // 3)]
        sketch = self._sketch(residuals[:, sample])
        leaves = self._members.unsqueeze(1).expand(residuals.shape[:2])  # numbered through all members
        features = []
        bins = []
        for level in range(_DEPTH):
            feature, last_bin = self._best_split(sample, leaves[:, sample], sketch, 2**level)
            leaves = 2 * leaves + (self._bins[feature] > last_bin.unsqueeze(1))
            features.append(feature)
            bins.append(last_bin)
        values = _RATE * _sums(residuals, leaves) / (_sums(curvature, leaves) + _L2)
        self._outputs += values.index_select(0, leaves.flatten()).view_as(self._outputs)
        return _Round(torch.stack(features), torch.stack(bins), values.unflatten(0, (N_FOLDS, -1)))

    def _sketch(self, residuals: Tensor) -> Tensor:
        if self._folds.classifies and self._folds.n_outputs == 2:
            return residuals[..., :1]
        if self._folds.n_outputs <= _SKETCH:
            return residuals
        return residuals @ torch.randn(self._folds.n_outputs, _SKETCH)

    def _best_split(
        self, sample: Tensor, leaves: Tensor, sketch: Tensor, n_leaves: int
    ) -> tuple[Tensor, Tensor]:
        """For each member, the feature and the bin whose split of all its leaves explains the most."""
        n_features = len(self._bins)
        n_tried = min(max(_FEATURES_A_LEVEL, n_features // 8), max(1, round(0.7 * n_features)))
        tried = torch.randperm(n_features)[:n_tried]
        cells = self._bins[tried][:, sample] + _N_BINS * torch.arange(n_tried).unsqueeze(1)
        cells = cells + (leaves * n_tried * _N_BINS).unsqueeze(1)
        shape = (N_FOLDS, n_leaves, n_tried, _N_BINS)

        def on_each_side(values: Tensor) -> tuple[Tensor, Tensor]:
            spread = values.unsqueeze(1).expand_as(cells).flatten()
            left = torch.bincount(cells.flatten(), spread, torch.Size(shape).numel()).view(shape).cumsum(3)
            return left, left[..., -1:] - left

        n_left, n_right = on_each_side(self._weights[:, sample, 0])
        gains = n_left.new_zeros(N_FOLDS, n_tried, _N_BINS)
        for residuals in sketch.unbind(2):
            left, right = on_each_side(residuals)
            gains += (left.square() / (n_left + _L2) + right.square() / (n_right + _L2)).sum(1)
        best = gains[..., :-1].flatten(1).argmax(1)
        return tried[best // (_N_BINS - 1)], best % (_N_BINS - 1)


def _bin_edges(columns: Tensor) -> Tensor:
    """[F, bins - 1]: half-way from each quantile to the next larger value."""
    ordered = columns.sort(1).values
    n_rows = ordered.shape[1]
    quantiles = ordered[:, torch.arange(1, _N_BINS) * n_rows // _N_BINS].contiguous()
    following = torch.searchsorted(ordered, quantiles, right=True).clamp(max=n_rows - 1)
    return (quantiles + ordered.gather(1, following)) / 2


def _sums(values: Tensor, leaves: Tensor) -> Tensor:
    """The sum of `values` [M, N, K] in each leaf of each member."""
    sums = values.new_zeros(N_FOLDS * 2**_DEPTH, values.shape[2])
    return sums.index_add_(0, leaves.flatten(), values.flatten(0, 1))
