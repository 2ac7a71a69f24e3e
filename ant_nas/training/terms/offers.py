"""The terms that a node's rows allow, and which of them would explain the most of some residuals."""

from abc import ABC, abstractmethod

import numpy as np

from ant_nas.model.terms import FLAG_KNOT, MAX_VALUES, Form, Term
from ant_nas.training.terms.vocabulary import Sample

MIN_SUPPORT = 3.0
"""A step or a hinge needs the weight of so many real rows on each side of its knot."""
MIN_NOVELTY = 0.01
"""A term must have this share of its variance outside the others' span. With less, coefficients grow large
and cancel each other, which misleads a reader."""
_AT_A_KNOT = ((Form.STEP, 1), (Form.HINGE, 1), (Form.HINGE, -1))
_TIE = 1 - 1e-9
_LINE_BONUS = 1.002
"""Of the many hinges near a column's end, one beats its line by a hair, and a line is easier to read."""


class Offer(ABC):
    """Some candidates, under the weights of a least-squares problem."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def inner_products(self, weighted: np.ndarray) -> np.ndarray:
        """Multiply weighted vectors [N, J] with all the candidates, which gives [J, candidates]."""

    @abstractmethod
    def best(self, residuals: np.ndarray, overlaps: np.ndarray) -> tuple[float, Term]:
        """Return the greatest saving, and its term.

        It is given the candidates' inner products with the residuals, and with orthonormal chosen terms.
        """


class NumberTerms(Offer):
    """Each number has its line, and then those of `_AT_A_KNOT` at each of its knots."""

    def __init__(self, sample: Sample, weights: np.ndarray) -> None:
        self._sample = sample
        self._knots = knots = sample.vocabulary.knots[..., None]
        is_allowed = self._are_allowed()
        self._places = np.flatnonzero(is_allowed)
        self._bonuses = np.where(self._places % is_allowed.shape[1] == 0, _LINE_BONUS, 1)

        (above, total), (first_above, first), (second_above, second) = (
            sample.sums_by_knot(weights[:, None], power) for power in range(3)
        )
        rising = second_above - 2 * knots * first_above + knots**2 * above
        falling = second - 2 * knots * first + knots**2 * total - rising
        squares = np.concatenate([second, above, rising, falling], axis=1)[is_allowed, 0]
        self._variances = squares - np.square(self.inner_products(weights[:, None])[0]) / weights.sum()

    def __len__(self) -> int:
        return len(self._places)

    def inner_products(self, weighted: np.ndarray) -> np.ndarray:
        above, total = self._sample.sums_by_knot(weighted)
        moment_above, moment = self._sample.sums_by_knot(weighted, power=1)
        rising = moment_above - self._knots * above
        falling = rising - (moment - self._knots * total)
        products = np.concatenate([moment, above, rising, falling], axis=1)
        return products.reshape(-1, weighted.shape[1]).T.take(self._places, axis=1)

    def best(self, residuals: np.ndarray, overlaps: np.ndarray) -> tuple[float, Term]:
        savings = _savings(residuals, overlaps, self._variances)
        # Of equals, such as a step and a hinge in a column of two values, the first is the plainest.
        ranks = savings * self._bonuses
        best = (ranks >= _TIE * ranks.max()).argmax()
        vocabulary = self._sample.vocabulary
        n, place = divmod(self._places[best], 1 + len(_AT_A_KNOT) * vocabulary.n_knots)
        number = vocabulary.numbers[n]
        if place == 0:
            return savings[best], Term((number.feature,), Form.LINE, number.typical)
        kind, knot = divmod(place - 1, vocabulary.n_knots)
        form, sign = _AT_A_KNOT[kind]
        return savings[best], Term((number.feature,), form, float(number.knots[knot]), sign)

    def _are_allowed(self) -> np.ndarray:
        sample = self._sample
        above, total = (each[..., 0] for each in sample.sums_by_knot(sample.weights[:, None]))
        has_step = np.minimum(above, total - above) >= MIN_SUPPORT
        is_flag = np.array([number.is_flag for number in sample.vocabulary.numbers], bool)[:, None]
        has_hinge = has_step & ~is_flag
        return np.concatenate([has_hinge.any(1, keepdims=True), has_step, has_hinge, has_hinge], axis=1)


class ValueTerms(Offer):
    """Steps for a few of a category's values. Their inner products are the sums of the single values'."""

    def __init__(self, sample: Sample, weights: np.ndarray, penalty: float) -> None:
        self._sample = sample
        # Among many values some stand out by chance, so naming one costs the nats that it takes to say which.
        n_choices = np.array([len(values) for values in sample.vocabulary.categories])
        self._penalties = penalty * np.log(n_choices)[:, None] * np.arange(1, MAX_VALUES + 1)
        self._total = weights.sum()
        self._support = sample.weights.sum()
        self._sizes = self.inner_products(np.stack([weights, sample.weights], axis=1))

    def __len__(self) -> int:
        return self._sizes.shape[1]

    def inner_products(self, weighted: np.ndarray) -> np.ndarray:
        return self._sample.sums_by_value(weighted).reshape(-1, weighted.shape[1]).T

    def best(self, residuals: np.ndarray, overlaps: np.ndarray) -> tuple[float, Term]:
        """Try a category's values one more at a time, from the highest residual and from the lowest."""
        vocabulary = self._sample.vocabulary
        shape = len(vocabulary.categories), vocabulary.n_values
        is_present = self._sizes[1] > 0
        scores = (residuals / np.sqrt(np.where(is_present, self._sizes[0], 1))).reshape(-1, *shape)
        scores = scores[
            np.abs(scores).max(2).argmax(0), np.arange(shape[0])
        ]  # of the output that varies most
        both_ways = np.where(is_present.reshape(shape), [scores, -scores], np.inf)
        values = both_ways.argsort(kind="stable")[..., :MAX_VALUES]
        places = values + vocabulary.n_values * np.arange(shape[0])[:, None]

        joined = np.concatenate([self._sizes, residuals, overlaps])[:, places].cumsum(3)
        (weights, supports), residuals, overlaps = np.split(joined, [2, 2 + len(residuals)])
        is_allowed = is_present[places] & (np.minimum(supports, self._support - supports) >= MIN_SUPPORT)
        savings = _savings(residuals, overlaps, is_allowed * weights * (1 - weights / self._total))
        savings -= self._penalties[:, : savings.shape[2]]
        way, n, last = np.unravel_index(savings.argmax(), savings.shape)
        features = vocabulary.categories[n].start + np.sort(values[way, n, : last + 1])
        return savings[way, n, last], Term(tuple(features.tolist()), Form.STEP, FLAG_KNOT)


def _savings(residuals: np.ndarray, overlaps: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each candidate explains the residuals with that part of it which the chosen terms do not span."""
    novel = variances - np.einsum("t...,t...->...", overlaps, overlaps)
    is_novel = (novel > MIN_NOVELTY * variances) & (variances > 0)
    squares = np.einsum("k...,k...->...", residuals, residuals)
    return np.divide(squares, 2 * novel, out=np.zeros_like(novel), where=is_novel)
