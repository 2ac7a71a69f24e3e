"""Compressing a target with a long tail, such as a price or a count."""

from typing import Self

import numpy as np
from pydantic import Field
from scipy import stats

from ant_nas.common.schema import Schema

_MIN_SKEWNESS = 1.0
_MIN_DISTINCT_VALUES = 10
_KNEES = (0.25, 0.5, 1.0, 2.0, 4.0)
"""In units of the target's typical size."""
_HEADROOM = 2.0


class Compression(Schema):
    """A model learns asinh(y / knee): a logarithm above the knee, which also takes 0 and negative values."""

    knee: float = Field(gt=0)
    limits: tuple[float, float]
    """Predictions stay within these, since undoing a logarithm would turn a small slip into a huge one."""

    @classmethod
    def fit(cls, values: np.ndarray) -> Self | None:
        """The compression that leaves the least skew. None if there is no long upper tail to compress."""
        if len(np.unique(values)) < _MIN_DISTINCT_VALUES or not (skew := _skewness(values)) > _MIN_SKEWNESS:
            return None
        typical = np.median(np.abs(values[values != 0]))
        left = {
            typical * factor: abs(_skewness(np.arcsinh(values / (typical * factor)))) for factor in _KNEES
        }
        knee = min(left, key=left.__getitem__)
        if left[knee] > 0.8 * skew:  # the values are far from 0, where a logarithm is nearly straight
            return None
        return cls(knee=knee, limits=(_HEADROOM * min(0, values.min()), _HEADROOM * max(0, values.max())))

    def apply(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.knee)

    def undo(self, compressed: np.ndarray) -> np.ndarray:
        return self.knee * np.sinh(compressed)


def _skewness(values: np.ndarray) -> float:
    """Of the central 99%, so that one wild value decides nothing."""
    clipped = np.clip(values, *np.quantile(values, [0.005, 0.995]))
    return float(stats.skew(clipped - clipped.mean())) if np.ptp(clipped) else 0.0
