"""A statistic's standard error, from leaving out rows, whole groups or blocks of time in turn."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from ant_nas.data.splits import Splitter

LEVEL = 0.95
MIN_UNITS = 3.5
"""Four groups of about one size pass. With fewer, whether an interval covers is mostly luck."""

_N_FOLDS = 20
"""So many folds give the margin to about a sixth, for far fewer evaluations than a bootstrap takes."""
_N_BLOCKS = 40
"""Blocks of time are more, since how far each follows the last must be estimated from them too."""
_MAX_CORRELATION = 0.97
"""Forty blocks that follow each other so closely are worth less than one."""

Statistic = Callable[[np.ndarray], float]
"""It gets the positions of the rows that are kept."""


@dataclass(frozen=True)
class Uncertainty:
    standard_error: float
    """It is NaN if the rows cannot be parted."""
    n_units: float
    """The estimate rests on the worth of so many independent parts of one size."""

    @property
    def margin(self) -> float:
        """Return half the width of the 95% interval."""
        return float(stats.t.ppf((1 + LEVEL) / 2, max(1, self.n_units - 1)) * self.standard_error)

    @property
    def is_reportable(self) -> bool:
        return self.n_units >= MIN_UNITS and math.isfinite(self.standard_error)


def jackknife(statistic: Statistic, n_rows: int, splitter: Splitter) -> Uncertainty:
    """Rows with both groups and times depend on each other in two ways, and the larger doubt counts."""
    if splitter.times is None:
        return _over_folds(statistic, n_rows, splitter)
    by_time = _over_blocks(statistic, n_rows, replace(splitter, groups=None))
    if splitter.groups is None:
        return by_time
    by_group = _over_folds(statistic, n_rows, replace(splitter, times=None))
    return by_time if by_group.is_reportable and by_time.margin > by_group.margin else by_group


def _over_folds(statistic: Statistic, n_rows: int, splitter: Splitter) -> Uncertainty:
    rows = np.arange(n_rows)
    folds = splitter.folds(np.argsort(np.random.default_rng(0).permutation(rows) % _N_FOLDS), _N_FOLDS)
    if len(folds) < 2:
        return Uncertainty(math.nan, len(folds))
    values = np.array([statistic(np.delete(rows, fold)) for fold in folds])
    return Uncertainty(_standard_error(values), len(folds) if splitter.are_independent else _n_even(folds))


def _over_blocks(statistic: Statistic, n_rows: int, splitter: Splitter) -> Uncertainty:
    """Treat the blocks as an AR(1) series, as Andrews and Monahan (1992) prewhiten one.

    No length of block suits all data: errors may follow each other for minutes, or for months.
    """
    rows = np.arange(n_rows)
    blocks = splitter.folds(rows, _N_BLOCKS)
    if len(blocks) < 2:
        return Uncertainty(math.nan, len(blocks))
    values = np.array([statistic(np.delete(rows, block)) for block in blocks])
    correlation = _serial_correlation(values)
    inflation = (1 + correlation) / (1 - correlation)
    return Uncertainty(_standard_error(values) * math.sqrt(inflation), _n_even(blocks) / inflation)


def _standard_error(values: np.ndarray) -> float:
    return float(np.std(values)) * math.sqrt(len(values) - 1)


def _n_even(parts: list[np.ndarray]) -> float:
    """Return Kish's effective number of parts, which is about 1 if one has nearly all the rows."""
    sizes = np.array([len(part) for part in parts], np.float64)
    return float(sizes.sum() ** 2 / np.square(sizes).sum())


def _serial_correlation(values: np.ndarray) -> float:
    centred = values - values.mean()
    if not (squares := centred @ centred) > 0:
        return 0.0
    estimate = centred[1:] @ centred[:-1] / squares
    # A short series understates its correlation by this much (Marriott and Pope, 1954).
    return float(np.clip(estimate + (1 + 4 * estimate) / len(values), 0, _MAX_CORRELATION))
