"""Choosing a leaf's terms: forward selection as in MARS (Friedman, 1991), and then exchanges one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ant_nas.data.tables.knots import evaluate_term
from ant_nas.model.terms import Term
from ant_nas.training.terms.offers import MIN_NOVELTY, NumberTerms, Offer, ValueTerms
from ant_nas.training.terms.vocabulary import Sample

_N_EXCHANGE_ROUNDS = 2
"""A third hardly ever changes a term."""
_BETTER = 1.001
"""An exchange must gain this many times what it gives up, so that rounding errors break no tie."""


class Selection(NamedTuple):
    terms: tuple[Term, ...]
    cost: float
    """Half the weighted sum of squared residuals, plus the terms' penalties."""


class _Column(NamedTuple):
    """A chosen term, with all that later choices need to know of it."""

    term: Term
    values: np.ndarray
    """They are centred, and their weighted sum of squares is 1."""
    with_responses: np.ndarray
    with_offers: list[np.ndarray]
    """These two are its inner products."""


@dataclass(frozen=True)
class _Basis:
    """Some chosen terms, and their inner products with each other."""

    columns: tuple[_Column, ...]
    gram: np.ndarray
    with_responses: np.ndarray
    """[terms, K]"""

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(column.term for column in self.columns)

    def plus(self, column: _Column, overlaps: np.ndarray) -> Self:
        gram = np.ones((len(self) + 1, len(self) + 1))
        gram[:-1, :-1] = self.gram
        gram[-1, :-1] = gram[:-1, -1] = overlaps
        return type(self)(
            (*self.columns, column), gram, np.vstack([self.with_responses, column.with_responses])
        )

    def without(self, place: int) -> Self:
        kept = np.arange(len(self)) != place
        columns = self.columns[:place] + self.columns[place + 1 :]
        return type(self)(columns, self.gram[kept][:, kept], self.with_responses[kept])

    @cached_property
    def whitening(self) -> np.ndarray:
        """This matrix turns the terms into orthonormal ones."""
        return np.linalg.inv(np.linalg.cholesky(self.gram))

    @cached_property
    def fitted(self) -> np.ndarray:
        """These are the coefficients of those orthonormal terms, [terms, K]."""
        return self.whitening @ self.with_responses

    @cached_property
    def worths(self) -> np.ndarray:
        """Dropping each term would cost this much."""
        coefficients = self.whitening.T @ self.fitted
        return np.square(coefficients).sum(1) / np.square(self.whitening).sum(0) / 2


class Stepwise:
    """One weighted least-squares problem. A constant is always in the formula, so all else is centred."""

    def __init__(self, sample: Sample, weights: np.ndarray, responses: np.ndarray, penalty: float) -> None:
        """A term must save more than `penalty`."""
        self._sample = sample
        self._weights = weights
        self._penalty = penalty
        self._shares = weights / weights.sum()
        centred = responses - responses @ self._shares[:, None]
        self._weighted_responses = np.ascontiguousarray((weights * centred).T)
        self._squares = (self._weighted_responses.T * centred).sum()
        offers = NumberTerms(sample, weights), ValueTerms(sample, weights, penalty)
        self._offers: list[Offer] = [offer for offer in offers if len(offer)]
        self._with_responses = [offer.inner_products(self._weighted_responses) for offer in self._offers]

    def forward(self, most: int, start: Sequence[Term] = ()) -> Selection:
        """Add the best term, again and again, up to `most`."""
        return self._selection(self._filled(self._basis_of(start), most))

    def select(self, most: int, start: Sequence[Term] = ()) -> Selection:
        """Go on from `forward`, and exchange or drop each term that the later ones have outdone."""
        basis = self._basis_of(start)
        while len(basis) > most:
            basis = basis.without(int(basis.worths.argmin()))
        for _ in range(_N_EXCHANGE_ROUNDS):
            basis = before = self._filled(basis, most)
            for term in before.terms:
                basis = self._exchanged(basis, basis.terms.index(term))
            if basis is before:
                break
        return self._selection(basis)

    def _selection(self, basis: _Basis) -> Selection:
        unexplained = self._squares - np.square(basis.fitted).sum()
        return Selection(basis.terms, unexplained / 2 + self._penalty * len(basis))

    def _basis_of(self, terms: Sequence[Term]) -> _Basis:
        basis = _Basis((), np.empty((0, 0)), np.empty((0, self._weighted_responses.shape[1])))
        for term in terms:
            basis = self._extended(basis, term) or basis
        return basis

    def _filled(self, basis: _Basis, most: int) -> _Basis:
        while len(basis) < most and (larger := self._with_best_term(basis, self._penalty)):
            basis = larger
        return basis

    def _exchanged(self, basis: _Basis, place: int) -> _Basis:
        worth = basis.worths[place]
        others = basis.without(place)
        if better := self._with_best_term(others, max(self._penalty, _BETTER * worth)):
            return better
        return basis if worth > self._penalty else others

    def _with_best_term(self, basis: _Basis, least_gain: float) -> _Basis | None:
        found = []
        for n, (offer, with_responses) in enumerate(zip(self._offers, self._with_responses, strict=True)):
            products = np.array([column.with_offers[n] for column in basis.columns])
            overlaps = basis.whitening @ products.reshape(len(basis), len(offer))
            found.append(offer.best(with_responses - basis.fitted.T @ overlaps, overlaps))
        gain, term = max(found, default=(0.0, None))
        return self._extended(basis, term) if term and gain > least_gain else None

    def _extended(self, basis: _Basis, term: Term) -> _Basis | None:
        """Return None for a term that is constant in these rows, or that the others nearly span."""
        values = evaluate_term(term, self._sample.inputs)
        if not np.ptp(values):
            return None
        values -= values @ self._shares
        values /= np.sqrt(np.square(values) @ self._weights)
        weighted = values * self._weights
        overlaps = np.array([column.values @ weighted for column in basis.columns])
        if 1 - np.square(basis.whitening @ overlaps).sum() < MIN_NOVELTY / 2:
            return None
        with_offers = [offer.inner_products(weighted[:, None])[0] for offer in self._offers]
        return basis.plus(_Column(term, values, values @ self._weighted_responses, with_offers), overlaps)
