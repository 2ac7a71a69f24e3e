"""Shapley values of a function of several columns, against one reference row.

A column's value is what it adds to the answer when it joins those before it, averaged over orders of the
columns. Every order's additions sum to the answer less the reference's, so any sample of orders adds up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

_MAX_COLUMNS_FOR_ALL = 8
"""Up to here all 256 sets of columns are tried, and the values are exact."""
_USUAL_EVALUATIONS = 350
"""Of one row. With 30 columns this is a dozen orders."""
_VALUES_AT_ONCE = 2**19


@dataclass(frozen=True)
class Coalitions:
    """The sets of columns that are tried. The first is empty."""

    members: np.ndarray
    """bool [sets, columns]"""
    weights: csr_array
    """[columns, sets]. It turns the sets' answers into the columns' values."""

    def __len__(self) -> int:
        return len(self.members)

    @classmethod
    def of_all(cls, n_columns: int) -> Self:
        members = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns) & 1).astype(bool)
        n_others = members.sum(1, keepdims=True) - members
        n_alike = np.array([math.comb(n_columns - 1, n) for n in range(n_columns)])[n_others]
        return cls(members, csr_array((np.where(members, 1, -1) / (n_columns * n_alike)).T))

    @classmethod
    def of_some_orders(cls, n_columns: int) -> Self:
        """Each order comes with its reverse, which is exact if no three columns interact.

        All rows get the same orders, so that a row's values do not depend on the others.
        """
        random = np.random.default_rng(0)
        drawn = [
            random.permutation(n_columns) for _ in range(max(1, round(_USUAL_EVALUATIONS / n_columns / 2)))
        ]
        orders = [*drawn, *(order[::-1] for order in drawn)]
        members = [np.zeros((1, n_columns), bool), np.ones((1, n_columns), bool)]
        before = []
        after = []
        for n, order in enumerate(orders):
            members.append(order.argsort() < np.arange(1, n_columns)[:, None])
            between = 2 + n * (n_columns - 1) + np.arange(n_columns - 1)
            before.append([0, *between])
            after.append([*between, 1])
        sets = np.concatenate(members)
        columns = np.tile(np.concatenate(orders), 2)
        signs = np.repeat([1.0, -1.0], len(columns) // 2) / len(orders)
        places = np.concatenate([*after, *before])
        return cls(sets, csr_array((signs, (columns, places)), shape=(n_columns, len(sets))))


@lru_cache(maxsize=4)
def coalitions_of(n_columns: int) -> Coalitions:
    is_few = n_columns <= _MAX_COLUMNS_FOR_ALL
    return Coalitions.of_all(n_columns) if is_few else Coalitions.of_some_orders(n_columns)


def shapley_values(
    answer: Callable[[Tensor, Tensor], np.ndarray], x: Tensor, reference: Tensor, widths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the reference's answer for each row [N], and the values [N, columns].

    `answer` takes mixed rows and the position in `x` of each. A column has so many `widths` of features.
    """
    coalitions = coalitions_of(len(widths))
    members = torch.from_numpy(coalitions.members)
    repeats = torch.tensor(widths)
    sets_at_once = max(1, _VALUES_AT_ONCE // x.shape[1])
    bases = []
    values = []
    for rows in torch.arange(len(x)).split(max(1, sets_at_once // len(coalitions))):
        answers = []
        for sets in members.split(sets_at_once):
            mixed = torch.where(sets.repeat_interleave(repeats, dim=1).unsqueeze(1), x[rows], reference)
            answers.append(answer(mixed.flatten(0, 1), rows.repeat(len(sets))).reshape(len(sets), len(rows)))
        by_set = np.concatenate(answers)
        bases.append(by_set[0])
        values.append((coalitions.weights @ (by_set - by_set[0])).T)
    return np.concatenate(bases), np.concatenate(values)
