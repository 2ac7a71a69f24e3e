"""All the terms and questions that a table offers, and its rows sorted into the bins between their knots.

Within a bin every term is a straight line. So two sums for each bin give a vector's inner products with
thousands of terms, in one pass over the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csc_array

from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.knots import knots_of
from ant_nas.model.terms import FLAG_KNOT

N_KNOTS = 40
"""The most of one column."""


@dataclass(frozen=True)
class Number:
    """A number, a date or a time. Or it is a flag, which has one knot and only a step."""

    feature: int
    knots: np.ndarray
    typical: float
    """A line is counted from here, so that a formula's constant is the answer for a typical row."""
    is_flag: bool


@dataclass(frozen=True)
class Vocabulary:
    numbers: tuple[Number, ...]
    categories: tuple[range, ...]
    """Each has the features of one column's values."""

    @classmethod
    def of(cls, encoding: TableEncoding, inputs: np.ndarray) -> Self:
        """The sines and cosines of a date's cycles are left out, since nobody could read them."""
        numbers = []
        categories = []
        flag_knots = np.array([FLAG_KNOT], np.float32)
        for column, features in zip(encoding.columns, encoding.column_slices().values(), strict=True):
            first = features.start
            if column.kind == "category":
                categories.append(range(first, features.stop))
                continue
            is_flag = column.kind == "number" and bool(column.is_boolean)
            knots = flag_knots if is_flag else knots_of(column, inputs[:, first], N_KNOTS)
            numbers.append(Number(first, knots, encoding.fills[first], is_flag))
            if column.kind == "number" and column.flag_missing:
                numbers.append(Number(first + 1, flag_knots, 0.0, is_flag=True))
        return cls(tuple(numbers), tuple(categories))

    def __len__(self) -> int:
        return len(self.numbers) + len(self.categories)

    def only(self, features: set[int]) -> Self:
        """Keep the columns that have one of these features."""
        return type(self)(
            tuple(number for number in self.numbers if number.feature in features),
            tuple(values for values in self.categories if features.intersection(values)),
        )

    def column_of(self, feature: int) -> int:
        """Return a number that all the values of one category share."""
        return next((values.start for values in self.categories if feature in values), feature)

    @cached_property
    def n_knots(self) -> int:
        return max([1, *(len(number.knots) for number in self.numbers)])

    @cached_property
    def n_values(self) -> int:
        return max([1, *map(len, self.categories)])

    @cached_property
    def knots(self) -> np.ndarray:
        """[numbers, n_knots], counted from each number's typical value. The spare places are never passed."""
        knots = np.zeros((len(self.numbers), self.n_knots))
        for row, number in zip(knots, self.numbers, strict=True):
            row[: len(number.knots)] = number.knots.astype(np.float64) - number.typical
        return knots

    def sample(self, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "Sample":
        number_bins = np.empty((len(inputs), len(self.numbers)), np.int32)
        distances = np.empty(number_bins.shape)
        for n, number in enumerate(self.numbers):
            values = inputs[:, number.feature]
            number_bins[:, n] = n * (self.n_knots + 1) + np.searchsorted(number.knots, values)
            distances[:, n] = values.astype(np.float64) - number.typical
        value_bins = np.empty((len(inputs), len(self.categories)), np.int32)
        for n, features in enumerate(self.categories):
            is_set = inputs[:, features.start : features.stop] > FLAG_KNOT
            # A rare value has no feature, and goes into a last bin that no term names.
            value_bins[:, n] = n * (self.n_values + 1) + np.where(
                is_set.any(1), is_set.argmax(1), self.n_values
            )
        return Sample(self, inputs, targets, weights, number_bins, distances, value_bins)


@dataclass(frozen=True)
class Sample:
    """The rows at a node."""

    vocabulary: Vocabulary
    inputs: np.ndarray
    """[N, F]"""
    targets: np.ndarray
    """Class probabilities or standardised means, [K, N]."""
    weights: np.ndarray
    """Each row stands for so many real ones. So a weighted sum of NLLs is evidence, in nats."""
    number_bins: np.ndarray
    distances: np.ndarray
    """Each number less its typical value. Like its bins, this is [N, numbers]."""
    value_bins: np.ndarray
    """[N, categories]"""

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: np.ndarray) -> Self:
        """Return the rows that are marked."""
        positions = np.flatnonzero(chosen)
        by_row = ("inputs", "weights", "number_bins", "distances", "value_bins")
        taken = {name: getattr(self, name).take(positions, axis=0) for name in by_row}
        return replace(self, targets=self.targets.take(positions, axis=1), **taken)

    def sums_by_knot(self, values: np.ndarray, power: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Sum `values` [N, J] times each number's distance to a `power`.

        Return the sums above each knot [numbers, knots, J], and those of all the rows [numbers, 1, J].
        """
        vocabulary = self.vocabulary
        by_bin = self._powers[power] @ values
        by_bin = by_bin.reshape(len(vocabulary.numbers), vocabulary.n_knots + 1, values.shape[1])
        above = by_bin[:, ::-1].cumsum(1)[:, ::-1]
        return above[:, 1:], above[:, :1]

    def sums_by_value(self, values: np.ndarray) -> np.ndarray:
        """Sum `values` [N, J] for each of each category's values, [categories, values, J]."""
        vocabulary = self.vocabulary
        by_bin = self._memberships @ values
        return by_bin.reshape(len(vocabulary.categories), vocabulary.n_values + 1, values.shape[1])[:, :-1]

    @cached_property
    def _powers(self) -> list[csc_array]:
        factors = np.ones_like(self.distances), self.distances, np.square(self.distances)
        return [_summing(self.number_bins, each, self.vocabulary.n_knots + 1) for each in factors]

    @cached_property
    def _memberships(self) -> csc_array:
        return _summing(self.value_bins, np.ones(self.value_bins.shape), self.vocabulary.n_values + 1)


def _summing(bins: np.ndarray, factors: np.ndarray, bins_a_column: int) -> csc_array:
    """Return the matrix [bins, N] that adds each row, times its factors, into its bins."""
    n_rows, n_columns = bins.shape
    starts = np.arange(n_rows + 1, dtype=np.int32) * n_columns
    return csc_array((factors.ravel(), bins.ravel(), starts), shape=(n_columns * bins_a_column, n_rows))
