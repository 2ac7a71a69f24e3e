"""How much each row counts."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from ant_nas.common.errors import InputError, count
from ant_nas.common.schema import Schema
from ant_nas.data.examples import Examples
from ant_nas.data.rows import Rows
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

_LARGEST = 1e30
_SMALLEST = 1e-30
"""Anything less counts as 0, so that sums of weights fit single precision."""


@dataclass(frozen=True)
class Weighted:
    """Data in any form, with a number for each of its rows."""

    data: Any
    weights: Any

    def attach(self, examples: Examples) -> Examples:
        values = np.asarray(self.weights)
        if values.shape != (len(examples),):
            raise InputError(
                f"weight: expected a column's name, or a number for each of the {len(examples):,} rows of "
                f"{examples.origin}, but got the shape {values.shape}."
            )
        return replace(examples, weights=_checked(Table.of("The weights", values, ["weight"]), "weight"))


class Weighting(Schema):
    """What a model remembers of its weights, so that it is scored on new data as it was in its search."""

    column: str | None = None
    classes: tuple[float, ...] | None = None
    """A factor for each class."""

    @classmethod
    def by_column(cls, examples: Examples, column: str | None) -> Self:
        if column is None:
            return cls()
        if not isinstance(examples.inputs, Table):
            raise InputError("--weight names a column, so it needs a table. Try --class-weight balanced.")
        return cls(column=examples.inputs.require(column, "--weight"))

    def balanced(self, train: Rows, n_classes: int) -> Self:
        """With the factors under which every class of the training rows counts the same in all."""
        weights = None if train.weights is None else train.weights.numpy()
        totals = np.bincount(train.y.numpy(), weights, minlength=n_classes).astype(np.float64)
        mean = totals[totals > 0].mean()
        factors = mean / np.where(totals > 0, totals, mean)
        return self.model_copy(update={"classes": tuple(factors.tolist())})

    def of_rows(self, examples: Examples) -> np.ndarray | None:
        """Each row's own weight, [N], or None if the rows have none."""
        table = examples.inputs
        if examples.weights is not None or self.column is None:
            return examples.weights
        if isinstance(table, Table) and (name := table.find(self.column)):
            return _checked(table, name)
        log.warning(f"{examples.origin} has no column {self.column!r}, so its rows count the same.")
        return None

    def applied(self, rows: Rows, own: np.ndarray | None) -> Rows:
        """`rows`, weighted by their `own` weights and by their classes'."""
        weights = None if own is None else torch.from_numpy(own)
        if self.classes:
            factors = torch.tensor(self.classes, dtype=torch.float32)[rows.y]
            weights = factors if weights is None else weights * factors
        return replace(rows, weights=weights)


def counted(origin: str, positions: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Those of the rows at `positions` whose weight is not 0."""
    if weights is None:
        return positions
    kept = positions[weights[positions] > 0]
    if not len(kept):
        raise InputError(f"{origin}: every row's weight is zero.")
    if len(kept) < len(positions):
        log.info(f"{origin}: leaving out {count(len(positions) - len(kept), 'row')} of weight 0.")
    return kept


def _checked(table: Table, name: str) -> np.ndarray:
    reading = read_numbers(table, name)
    values = reading.values
    is_bad = reading.unreadable | ~((values >= 0) & (values < _LARGEST))
    if is_bad.any():
        row = int(is_bad.argmax())
        is_missing = np.isnan(values[row]) and not reading.unreadable[row]
        found = "the weight is missing" if is_missing else f"'{table.frame[name].iloc[row]}' is not a weight"
        raise InputError(f"{table.place(name, row)}: {found}. Give every row a number that is 0 or more.")
    return np.where(values < _SMALLEST, 0, values).astype(np.float32)
