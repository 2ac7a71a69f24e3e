"""Rounding a formula to the numbers that a person would write, in the user's units."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ant_nas.data.rows import Rows
from ant_nas.data.targets import Classes, Quantities
from ant_nas.training.terms.formulas import Formula, values_of
from ant_nas.training.terms.vocabulary import Sample

_TOLERANCE = 0.03
"""Rounding one number moves the outputs by at most this share of their noise, which for a logit is 1. Ten
such errors add about 0.3% to a squared error."""
_LEAST_NOISE = 0.01
"""In a target's standard deviations. Finer numbers would not come back whole from a float32."""
_MAX_DIGITS = 4
_BOUND_DIGITS = 2
_FLOOR_STEP = 1e-3


@dataclass(frozen=True)
class Units:
    """An output, times `scales` and plus `centers`, is what the user reads. Each has an entry for each."""

    scales: np.ndarray
    centers: np.ndarray
    bounds: np.ndarray | None = None
    """A quantity's lowest and highest answer, as outputs [2, K]."""

    @classmethod
    def of(cls, targets: Classes | Quantities, train: Rows) -> Self:
        if isinstance(targets, Classes):
            return cls(np.ones(len(targets.labels)), np.zeros(len(targets.labels)))
        scales = np.array(targets.scale)
        centers = np.array(targets.center)
        assert train.exact_y is not None
        steps = _power_of_ten(scales) / 10 ** (_BOUND_DIGITS - 1)
        low = np.floor(train.exact_y.min(0) / steps) * steps
        # A target that is never negative has a small floor, which this bound must not undercut.
        finest = _power_of_ten(scales) * _FLOOR_STEP
        low = np.maximum(low, np.ceil(np.array(targets.least_answers) / finest) * finest)
        high = np.ceil(train.exact_y.max(0) / steps) * steps
        return cls(scales, centers, (np.array([low, np.maximum(low, high)]) - centers) / scales)


def rounded(formula: Formula, sample: Sample, units: Units) -> Formula:
    """Round the coefficients, and then the constants, which first make up for that."""
    shares = sample.weights / sample.weights.sum()
    noise = np.ones(len(formula.constants))
    if units.bounds is None:
        formula = _with_most_zeros(formula)
    else:
        noise = np.sqrt(np.square(formula(sample.inputs) - sample.targets) @ shares).clip(_LEAST_NOISE)
    allowed = 2 * _TOLERANCE * noise * units.scales

    values = values_of(formula.terms, sample.inputs)
    means = values @ shares
    deviations = np.sqrt(np.square(values - means[:, None]) @ shares)
    exact = formula.coefficients * units.scales[:, None]
    steps = _power_of_ten(allowed[:, None] / np.where(deviations > 0, deviations, 1))
    coefficients = _to_steps(exact, np.maximum(steps, _power_of_ten(np.abs(exact)) / 10 ** (_MAX_DIGITS - 1)))

    constants = formula.constants * units.scales + units.centers + (exact - coefficients) @ means
    constants = _to_steps(constants, _power_of_ten(allowed))
    return Formula(
        formula.terms, coefficients / units.scales[:, None], (constants - units.centers) / units.scales
    )


def _with_most_zeros(formula: Formula) -> Formula:
    """Shifting all logits alike changes nothing. So one of two is made 0, and of more the middle one."""

    def shifted(numbers: np.ndarray) -> np.ndarray:
        return numbers - (numbers[0] if len(numbers) == 2 else np.sort(numbers, axis=0)[len(numbers) // 2])

    return Formula(formula.terms, shifted(formula.coefficients), shifted(formula.constants))


def _to_steps(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return np.round(values / steps) * steps


def _power_of_ten(values: np.ndarray) -> np.ndarray:
    """Return the largest that is not above each value."""
    return 10 ** np.floor(np.log10(values.clip(math.ulp(1.0) ** 4)))
