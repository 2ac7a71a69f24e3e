"""Rows that follow each other in time, by a date or by their order in the file."""

import math

import numpy as np
import pandas as pd
import torch

from ant_nas.data.encoding import Encoding
from ant_nas.data.flattery.sketches import sketch
from ant_nas.data.rows import Rows

_MAX_ROWS = 2_000
"""So many rows give a correlation to about 0.02."""
_MIN_Z_SCORE = 4.0
"""Every search runs these checks, so they must seldom fire by chance."""
_MIN_TARGET_CORRELATION = 0.1
"""From here on, knowing the period takes a tenth off the squared error, which a later day would not allow."""
_MIN_INPUT_CORRELATION = 0.3
"""Windows that overlap by half share half of their samples. A file sorted by one column stays below this."""
_N_TARGET_BINS = 20
"""A quantity is cut into so many classes, which leaves little of its order within each."""


def predictive_dates(train: Rows, encoding: Encoding) -> list[str]:
    """Return the date columns in whose order each target resembles the one before it."""
    rows = train.thinned(_MAX_ROWS)
    # A file that is sorted by its target must not lend that order to the rows of one date.
    rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
    targets = rows.y.numpy()
    if targets.ndim == 1:
        targets = targets[:, None] == np.unique(targets)
    found = []
    for name, feature in encoding.time_features().items():
        days = rows.inputs[rows.index, feature].numpy()
        in_order = np.argsort(days, kind="stable")[: np.isfinite(days).sum()]
        correlations = _lag_correlations(targets[in_order].astype(np.float64))
        if len(correlations) and _is_clear(correlations.mean(), len(in_order), _MIN_TARGET_CORRELATION):
            found.append(name)
    return found


def follow_each_other(train: Rows) -> bool:
    """Tell whether most inputs resemble those of the row before, by more than a sorted target explains."""
    # Thinning would part the neighbours, so this takes one stretch.
    rows = train.take(torch.arange(min(len(train), _MAX_ROWS)))
    strata = rows.y.numpy()
    if strata.ndim > 1:
        strata = pd.qcut(strata[:, 0], _N_TARGET_BINS, labels=False, duplicates="drop")
    inputs = pd.DataFrame(sketch(rows).double().numpy())
    residuals = inputs - inputs.groupby(strata, dropna=False).transform("mean")
    correlations = _lag_correlations(residuals.to_numpy())
    # The lower median needs a majority, so that one sorted column of two is not enough.
    typical = np.quantile(correlations, 0.5, method="lower") if len(correlations) > 1 else 0.0
    return _is_clear(float(typical), len(rows), _MIN_INPUT_CORRELATION)


def _lag_correlations(values: np.ndarray) -> np.ndarray:
    """Return the lag-1 autocorrelation of each column of [N, F] that varies."""
    if len(values) < 2:
        return np.empty(0)
    varied = values[:, np.ptp(values, axis=0) > 1e-9]
    centred = varied - varied.mean(0)
    return (centred[1:] * centred[:-1]).sum(0) / np.square(centred).sum(0)


def _is_clear(correlation: float, n_rows: int, least: float) -> bool:
    return correlation > max(least, _MIN_Z_SCORE / math.sqrt(n_rows))
