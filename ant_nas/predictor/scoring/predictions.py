"""What a model says about labelled rows, which is all that a metric needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.model.likelihoods import Categorical, Gaussian, Likelihood

Thresholds = tuple[float, ...] | None
"""One for each class. The answer is the class whose probability is the largest multiple of its own."""


@dataclass(frozen=True)
class Predictions:
    truth: np.ndarray
    """Class numbers [N], or the targets in their own units [N, T]."""
    answers: np.ndarray
    """Probabilities [N, C], or the targets' means in their own units [N, T]."""
    log_probs: np.ndarray
    """The log-likelihood of each row's truth, [N]."""
    weights: np.ndarray | None = None
    positive: int | None = None
    """Of two classes, the one that is looked for."""
    thresholds: Thresholds = None

    @classmethod
    def of(cls, likelihood: Likelihood, rows: Rows, expectation: Tensor, log_probs: Tensor) -> Self:
        truth = rows.y.cpu().numpy()
        answers = expectation.cpu().double()
        if isinstance(likelihood, Gaussian):
            truth = true_quantities(likelihood, rows)
            answers = likelihood.answers_in_own_units(answers)
        return cls(
            truth,
            answers.numpy(),
            log_probs.cpu().double().numpy(),
            None if rows.weights is None else rows.weights.cpu().double().numpy(),
            likelihood.positive if isinstance(likelihood, Categorical) else None,
            likelihood.thresholds if isinstance(likelihood, Categorical) else None,
        )

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def classifies(self) -> bool:
        return self.truth.ndim == 1

    @cached_property
    def decisions(self) -> np.ndarray:
        """Class numbers [N]."""
        return decide(self.answers, self.thresholds)

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def take(self, positions: np.ndarray) -> Self:
        return replace(
            self,
            truth=self.truth[positions],
            answers=self.answers[positions],
            log_probs=self.log_probs[positions],
            weights=None if self.weights is None else self.weights[positions],
        )


def true_quantities(likelihood: Gaussian, rows: Rows) -> np.ndarray:
    """Return the targets [N, T] in their own units, and of real rows exactly as the user gave them."""
    return likelihood.in_own_units(rows.y).numpy() if rows.exact_y is None else rows.exact_y


def decide(probabilities: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """Class numbers [N], from probabilities [N, C]."""
    return (probabilities if thresholds is None else probabilities / thresholds).argmax(-1)
