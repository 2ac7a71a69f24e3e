"""The NLL of a leaf's outputs, and the weighted least-squares problem that stands in for it nearby."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

_LEAST_CURVATURE = 1e-3
"""A row that the model is sure of, and wrong about, would otherwise have an endless Newton step."""


class Loss(ABC):
    """Its arrays have the rows last, [K, N], where sums over a few classes are fast."""

    is_quadratic = False

    @abstractmethod
    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's NLL [N], up to a constant, and its gradient [K, N]."""

    @abstractmethod
    def as_squares(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return weights [N], responses [K, N] and units [K, 1].

        Near `outputs`, the NLL of others is half the weighted sum of (units × others − responses)².
        """


@dataclass(frozen=True)
class SquaredError(Loss):
    variances: np.ndarray
    """[K, 1]. All leaves share them, so that a split gains only by better answers."""

    is_quadratic = True

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = outputs - targets
        slopes = errors / self.variances
        return (errors * slopes).sum(0) / 2, slopes

    def as_squares(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        units = self.variances**-0.5
        return weights, units * targets, units


class CrossEntropy(Loss):
    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = outputs - outputs.max(0)
        odds = np.exp(shifted)
        total = odds.sum(0)
        return np.log(total) - (targets * shifted).sum(0), odds / total - targets

    def as_squares(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Hessian is taken as a factor for each row times one for each class, which for two is exact.

        The factor K / (K − 1) is that of Friedman, Hastie and Tibshirani's LogitBoost (2000).
        """
        n_classes = len(outputs)
        _, slopes = self(outputs, targets)
        chances = slopes + targets
        curvatures = (chances * (1 - chances)).clip(_LEAST_CURVATURE) * n_classes / (n_classes - 1)
        of_rows = curvatures.mean(0)
        of_classes = (curvatures @ weights / (of_rows @ weights))[:, None]
        # A shift of all of a row's logits changes nothing, so no term should be spent on one.
        centred = outputs - (of_classes * outputs).mean(0)
        units = np.sqrt(of_classes)
        return weights * of_rows, units * (centred - slopes / (of_rows * of_classes)), units
