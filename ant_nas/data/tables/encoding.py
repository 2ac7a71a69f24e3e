"""A table's fitted preprocessing."""

import logging
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from ant_nas.common.errors import InputError, count, listing
from ant_nas.common.schema import Schema
from ant_nas.data.examples import Examples
from ant_nas.data.normaliser import Normaliser, TableNormaliser
from ant_nas.data.settings import DataSettings
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.inference import infer_column
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

MAX_FEATURES = 20_000
_FAR = 20
"""In standard deviations."""


class TableEncoding(Schema):
    kind: Literal["table"] = "table"
    columns: tuple[Column, ...]
    order: tuple[str, ...]
    """The training table's columns, used or not and less the targets: the order of an array's."""
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()

    @classmethod
    def fit(cls, table: Table, rows: np.ndarray, settings: DataSettings, reserved: list[str]) -> Self:
        """Fit on the training `rows` of a table without its targets. `reserved` columns are not features."""
        ignore, keep, categorical, match_case = (
            {table.require(name, f"data.{key}") for name in getattr(settings, key)}
            for key in ("ignore", "keep", "categorical", "match_case")
        )
        columns = []
        left_out = []
        for name in table.names:
            if name not in ignore and name not in reserved:
                column = infer_column(
                    table,
                    name,
                    rows,
                    keep=name in keep or not table.named,
                    categorical=name in categorical,
                    match_case=name in match_case,
                )
                if isinstance(column, str):
                    left_out.append(f"{name!r} ({column})")
                else:
                    columns.append(column)
        if left_out:
            log.warning(f"Leaving out {listing(left_out, 20)}. To use one: --set 'data.keep=[NAME]'.")
        if not columns:
            raise InputError(f"{table.origin} has no column to learn from besides the target.")
        encoding = cls(columns=tuple(columns), order=tuple(table.names))
        if (n_features := len(encoding.features)) > MAX_FEATURES:
            raise InputError(
                f"{table.origin} would give {n_features:,} features; the limit is {MAX_FEATURES:,}. "
                "Leave columns out with --set 'data.ignore=[NAME]'."
            )
        center, scale = zip(*map(_robust_moments, encoding._matrix(table)[rows].T), strict=True)
        return encoding.model_copy(update={"center": center, "scale": scale})

    @property
    def features(self) -> list[str]:
        return [feature for column in self.columns for feature in column.features]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.center),)

    def normaliser(self) -> Normaliser:
        return TableNormaliser(self.center, self.scale)

    def encode(self, examples: Examples) -> np.ndarray:
        """float32 [N, F], with NaN for missing numbers."""
        table = examples.inputs
        if not isinstance(table, Table):
            raise InputError(f"{examples.origin} holds images, but the model is for tables.")
        by_position = not table.named or self.order == tuple(map(str, range(len(self.order))))
        if by_position and len(table.names) == len(self.order):
            table = replace(table, frame=table.frame.set_axis(self.order, axis=1))
        elif not table.named:
            raise InputError(
                f"{table.origin} has {count(len(table.names), 'column')}, but the model "
                f"takes {len(self.order)}: {listing(self.order)}."
            )
        matrix = self._matrix(table)
        self._announce_other_units(table.origin, matrix)
        return matrix

    def _announce_other_units(self, origin: str, matrix: np.ndarray) -> None:
        sample = matrix[:: max(1, len(matrix) // 1_000)].astype(np.float64)
        is_far = np.abs(sample - self.center) > _FAR * np.array(self.scale)
        are_far = is_far.sum(axis=0) > np.isfinite(sample).sum(axis=0) / 2
        numbers = {column.name for column in self.columns if column.kind == "number"}
        if far := [repr(f) for f, flag in zip(self.features, are_far, strict=True) if flag and f in numbers]:
            log.warning(f"{origin}: most of {listing(far)} is far from the training values. Check the units.")

    def _matrix(self, table: Table) -> np.ndarray:
        if absent := [repr(column.name) for column in self.columns if table.find(column.name) is None]:
            raise InputError(
                f"{table.origin} lacks {count(len(absent), 'column')} that the model needs: "
                f"{listing(absent)}. It has: {listing(table.names)}."
            )
        blocks = [column.encode(table, table.require(column.name, "a feature")) for column in self.columns]
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _robust_moments(feature: np.ndarray) -> tuple[float, float]:
    """The mean and deviation with the outer percentiles pulled in. Features of 0 and 1 keep their scale."""
    values = feature[~np.isnan(feature)].astype(np.float64)
    if not len(values):
        return 0.0, 1.0
    if np.isin(values, (0, 1)).all():
        return float(values.mean()), 1.0
    tamed = values.clip(np.quantile(values, 0.01, method="higher"), np.quantile(values, 0.99, method="lower"))
    deviation = next((d for d in (tamed.std(), values.std()) if d > 1e-7 * abs(tamed.mean()) + 1e-30), 1.0)
    return float(tamed.mean()), float(deviation)
