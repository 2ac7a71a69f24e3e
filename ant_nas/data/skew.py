"""Compressing a target with a long tail, such as a price or a count."""

from functools import partial
from typing import Self

import numpy as np
from pydantic import Field
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from ant_nas.common.schema import Schema
from ant_nas.data.splits import Splitter

_MIN_SKEWNESS = 1.25
_MIN_DISTINCT_VALUES = 10
_KNEES = (0.25, 0.5, 1.0, 2.0, 4.0)
"""In units of the target's typical size."""
_HEADROOM = 2.0
_N_FOLDS = 4
_TOLERANCE = 1.1
"""The most by which a compression may multiply a linear model's cross-validated RMSE."""


class Compression(Schema):
    """A model learns asinh(y / knee): a logarithm above the knee, which also takes 0 and negative values."""

    knee: float = Field(gt=0)
    limits: tuple[float, float]
    """Predictions stay within these, since undoing a logarithm would turn a small slip into a huge one."""

    @classmethod
    def fit(cls, values: np.ndarray, features: np.ndarray, splitter: Splitter) -> Self | None:
        """The compression that leaves the least skew in `values` [N], if they are the better for one."""
        if len(np.unique(values)) < _MIN_DISTINCT_VALUES or not (skew := _skewness(values)) > _MIN_SKEWNESS:
            return None
        typical = np.median(np.abs(values[values != 0]))
        left = {
            typical * factor: abs(_skewness(np.arcsinh(values / (typical * factor)))) for factor in _KNEES
        }
        knee = min(left, key=left.__getitem__)
        if left[knee] > 0.8 * skew:  # the values are far from 0, where a logarithm is nearly straight
            return None
        compression = cls(knee=knee, limits=(0, 0)).widened(values)
        return None if compression._worsens_linear_fit(values, features, splitter) else compression

    def widened(self, values: np.ndarray) -> Self:
        """With limits that leave room for these values too."""
        low = min(self.limits[0], _HEADROOM * float(values.min()))
        high = max(self.limits[1], _HEADROOM * float(values.max()))
        return self.model_copy(update={"limits": (low, high)})

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.knee)

    def undo(self, compressed: np.ndarray) -> np.ndarray:
        return self.knee * np.sinh(compressed)

    def _worsens_linear_fit(self, values: np.ndarray, features: np.ndarray, splitter: Splitter) -> bool:
        """A sum of skewed columns is skewed too, but a logarithm would only bend it."""
        rows = np.random.RandomState(0).permutation(len(values))
        if not splitter.can_split(rows):
            splitter = Splitter(0)
        folds = [(np.setdiff1d(rows, fold), fold) for fold in splitter.folds(rows, _N_FOLDS)]
        guess = partial(cross_val_predict, Ridge(10), features, cv=folds)
        plain = guess(values)
        compressed = self.undo(guess(self.apply(values)).clip(*self.apply(np.array(self.limits))))
        return bool(np.linalg.norm(compressed - values) > _TOLERANCE * np.linalg.norm(plain - values))


def _skewness(values: np.ndarray) -> float:
    """Of the central 99%, so that one wild value decides nothing."""
    clipped = np.clip(values, *np.quantile(values, [0.005, 0.995]))
    return float(stats.skew(clipped - clipped.mean())) if np.ptp(clipped) else 0.0
