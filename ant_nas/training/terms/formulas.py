"""A leaf's formula: its terms, and the coefficients under which the leaf's rows are likeliest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from ant_nas.data.tables.knots import evaluate_term
from ant_nas.model.terms import Term
from ant_nas.training.terms.losses import Loss
from ant_nas.training.terms.vocabulary import Sample

_PRIOR_DEVIATION = 4.0
"""Of a logit or a standardised target, for one standard deviation of a term. Such a prior says little, but
keeps the coefficients finite where a leaf's classes can be separated."""
_MAX_ITERATIONS = 30
_LEAST_PROGRESS = 1e-5
"""As a share of the NLL. Rounding the coefficients will lose more."""


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]
    coefficients: np.ndarray
    """[K, terms]"""
    constants: np.ndarray
    """[K]"""

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs [K, N]."""
        return self.coefficients @ values_of(self.terms, inputs) + self.constants[:, None]

    def take(self, places: Sequence[int]) -> "Formula":
        return Formula(tuple(self.terms[n] for n in places), self.coefficients[:, places], self.constants)

    def without_zeros(self) -> "Formula":
        return self.take(np.flatnonzero(self.coefficients.any(0)).tolist())

    def cooled(self, temperature: float) -> "Formula":
        return Formula(self.terms, self.coefficients / temperature, self.constants / temperature)


def values_of(terms: Sequence[Term], inputs: np.ndarray) -> np.ndarray:
    return np.array([evaluate_term(term, inputs) for term in terms]).reshape(len(terms), len(inputs))


def solve(terms: Sequence[Term], sample: Sample, loss: Loss, outputs: np.ndarray) -> Formula:
    """Find the likeliest coefficients, starting from a Newton step that begins at other `outputs`."""
    values = values_of(terms, sample.inputs)
    shares = sample.weights / sample.weights.sum()
    means = values @ shares
    deviations = np.sqrt(np.square(values - means[:, None]) @ shares)
    deviations[deviations == 0] = 1
    design = np.vstack([np.ones(len(sample)), (values - means[:, None]) / deviations[:, None]])

    weights, responses, units = loss.as_squares(outputs, sample.targets, sample.weights)
    precision = _PRIOR_DEVIATION**-2
    gram = (design * weights) @ design.T + precision * np.eye(len(design))
    # In these coordinates the Hessian is nearly the identity, so that L-BFGS needs only a few steps.
    whitening = np.linalg.inv(np.linalg.cholesky(gram))
    whitened = (responses * weights) @ design.T @ whitening.T

    def nll_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        solution = flat.reshape(whitened.shape) / units @ whitening
        nlls, slopes = loss(solution @ design, sample.targets)
        gradient = (slopes * sample.weights) @ design.T + precision * solution
        nll = nlls @ sample.weights + precision * np.square(solution).sum() / 2
        return nll, (gradient @ whitening.T / units).ravel()

    if not loss.is_quadratic:
        options = {"maxiter": _MAX_ITERATIONS, "ftol": _LEAST_PROGRESS}
        found = minimize(nll_and_gradient, whitened.ravel(), jac=True, method="L-BFGS-B", options=options)
        whitened = found.x.reshape(whitened.shape)
    solution = whitened / units @ whitening
    coefficients = solution[:, 1:] / deviations
    return Formula(tuple(terms), coefficients, solution[:, 0] - coefficients @ means)
