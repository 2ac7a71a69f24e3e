"""A table's fitted preprocessing."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ant_nas.common.errors import InputError, count, listing
from ant_nas.data.encoding import Encoding
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.rows import Rows
from ant_nas.data.settings import DataSettings
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.inference import infer_column
from ant_nas.data.tables.leaks import announce_leaks
from ant_nas.data.tables.synthetic import Interpolator
from ant_nas.data.tables.table import Table
from ant_nas.model.feature_layout import CATEGORY, FLAGS, NUMBERS, FeatureLayout, Run
from ant_nas.model.lowered.front_end import FrontEnd, as_floats
from ant_nas.model.lowered.operations import Impute, Standardise

log = logging.getLogger(__name__)

MAX_FEATURES = 20_000
_FEATURES_AT_ONCE = 16
_FAR = 20
"""In standard deviations."""
_MIN_WAVE_SCALE = 0.01
"""A cycle that timestamps hardly move along is not magnified further. Its float32 sine is good to 1e-6."""


class TableEncoding(Encoding):
    noun = "a table"
    study = "tabular"
    LIMIT: ClassVar[float] = 4.0
    """Outliers are bent into so many standard deviations, so that one wild cell cannot swamp a layer."""

    kind: Literal["table"] = "table"
    columns: tuple[Column, ...]
    order: tuple[str, ...]
    """The training table's columns, used or not and less the targets: the order of an array's."""
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    fills: tuple[float, ...] = ()
    """A readable tree takes the features as they are, and these in place of those that are missing."""
    useless: tuple[tuple[str, str], ...] = ()
    """The columns that were found to be of no use, each with the reason. Format 2 did not keep them."""

    @classmethod
    def fit(
        cls, table: Table, rows: np.ndarray, settings: DataSettings, reserved: list[str]
    ) -> tuple[Self, np.ndarray]:
        ignore, keep, categorical, match_case = (
            {table.require(name, f"data.{key}") for name in getattr(settings, key)}
            for key in ("ignore", "keep", "categorical", "match_case")
        )
        columns = []
        useless = []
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
                table.forget()
                if isinstance(column, str):
                    useless.append((name, column))
                else:
                    columns.append(column)
        if useless:
            left_out = listing((f"{name!r} ({reason})" for name, reason in useless), 20)
            log.warning(f"Leaving out {left_out}. To use one: --set 'data.keep=[NAME]'.")
        if not columns:
            raise InputError(f"{table.origin} has no column to learn from besides the target.")
        encoding = cls(columns=tuple(columns), order=tuple(table.names), useless=tuple(useless))
        if (n_features := len(encoding.features)) > MAX_FEATURES:
            raise InputError(
                f"{table.origin} would give {n_features:,} features; the limit is {MAX_FEATURES:,}. "
                "Leave columns out with --set 'data.ignore=[NAME]'."
            )
        matrix = encoding._matrix(table)
        blocks = (
            matrix[rows, start : start + _FEATURES_AT_ONCE].T.copy()
            for start in range(0, n_features, _FEATURES_AT_ONCE)
        )
        center, scale = zip(*map(_robust_moments, chain.from_iterable(blocks)), strict=True)
        least = [each for column in columns for each in _least_scales(column)]
        return encoding.model_copy(update={"center": center, "scale": tuple(map(max, scale, least))}), matrix

    @property
    def features(self) -> list[str]:
        return [feature for column in self.columns for feature in column.features]

    @property
    def origins(self) -> list[float]:
        """For each feature, this is what was subtracted from the user's number. Most are 0."""
        return [
            0.0 if column.kind == "category" or n else column.origin
            for column in self.columns
            for n in range(len(column.features))
        ]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.center),)

    def front_end(self) -> FrontEnd:
        if self.fills:
            return FrontEnd(self.shape, [Impute(as_floats(self.fills))])
        standardise = Standardise(as_floats(self.center), as_floats(self.scale), self.LIMIT)
        return FrontEnd(self.shape, [standardise])

    def standardised(self) -> Self:
        return self.model_copy(update={"fills": ()})

    def feature_layout(self) -> FeatureLayout | None:
        layout = FeatureLayout.of(run for column in self.columns for run in _runs(column))
        return None if layout.has_only_numbers else layout

    def read_options(self, options: ReadOptions) -> ReadOptions:
        texts = [column.name for column in self.columns if column.kind != "number" or column.missing]
        return replace(
            options, columns=[*self.order, *options.columns], text_columns=[*options.text_columns, *texts]
        )

    def describe(self) -> dict[str, Any]:
        # An export's own contract says whether it counts from the origin.
        columns = [
            column.model_dump(mode="json", exclude={"origin", "is_boolean", "words"})
            for column in self.columns
        ]
        return {"columns": columns, "features": self.features}

    def unused_columns(self) -> dict[str, str]:
        used = {column.name for column in self.columns}
        reasons = dict(self.useless)
        return {name: reasons.get(name, "ignored") for name in self.order if name not in used}

    def column_slices(self) -> dict[str, slice]:
        ends = accumulate(len(column.features) for column in self.columns)
        return {
            column.name: slice(end - len(column.features), end)
            for column, end in zip(self.columns, ends, strict=True)
        }

    def time_features(self) -> dict[str, int]:
        slices = self.column_slices()
        return {column.name: slices[column.name].start for column in self.columns if column.kind == "date"}

    def announce_leaks(self, train: Rows) -> None:
        announce_leaks(train, self.columns)

    def synthesizer(self, train: Rows) -> Interpolator:
        # Neighbours are found by distances, in which no column's unit may count.
        standardised = replace(train, front_end=self.standardised().front_end())
        return Interpolator(standardised, self.columns, as_floats(self.scale))

    def _encode(self, table: Table, origin: str) -> np.ndarray:
        """Return float32 [N, F], with NaN for missing numbers."""
        matrix = self._matrix(self.by_name(table))
        self._announce_other_units(origin, matrix)
        self._announce_empty_columns(origin, matrix)
        return matrix

    def encode_row(self, row: Mapping[Any, object]) -> list[float] | None:
        """As `encode`, without pandas. None if a name or a cell is not plain, or would get a warning."""
        features = []
        for column in self.columns:
            if column.name not in row or (encoded := column.encode_cell(row[column.name])) is None:
                return None
            features += encoded
        moments = zip(features, self.center, self.scale, strict=True)
        return (
            None if any(abs(value - center) > _FAR * scale for value, center, scale in moments) else features
        )

    def by_name(self, table: Table) -> Table:
        """Where the table or the training table had no names, columns are matched by position."""
        if set(table.names) == set(self.order):
            return table
        by_position = not table.named or all(
            name.isdecimal() and table.find(name) is None for name in self.order
        )
        if by_position and len(table.names) == len(self.order):
            return replace(table, frame=table.frame.set_axis(self.order, axis=1))
        if not table.named:
            raise InputError(
                f"{table.origin} has {count(len(table.names), 'column')}, but the model "
                f"takes {len(self.order)}: {listing(self.order)}."
            )
        return table

    def _announce_empty_columns(self, origin: str, matrix: np.ndarray) -> None:
        start = 0
        empty = []
        for column in self.columns:
            features = matrix[:, start : start + len(column.features)]
            start += features.shape[1]
            if column.kind == "category":
                is_empty = column.complete and not features[0].any() and not features.any()
            else:
                had_gaps = column.kind == "number" and column.flag_missing
                is_empty = np.isnan(features[0, 0]) and np.isnan(features[:, 0]).all() and not had_gaps
            empty += [repr(column.name)] if is_empty else []
        if empty:
            log.warning(
                f"{origin}: {listing(empty)} is empty or unknown in every row, but never was in training."
            )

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
        matrix = np.empty((len(table), len(self.features)), np.float32)
        start = 0
        for column in self.columns:
            features = column.encode(table, table.require(column.name, "a feature"))
            matrix[:, start : start + features.shape[1]] = features
            start += features.shape[1]
            table.forget()
        return matrix


def _runs(column: Column) -> list[Run]:
    if column.kind == "category":
        return [(CATEGORY, len(column.features))]
    if column.kind != "number":
        return [(NUMBERS, len(column.features))]
    value = (FLAGS if column.is_boolean else NUMBERS, 1)
    return [value, (FLAGS, 1)] if column.flag_missing else [value]


def _least_scales(column: Column) -> list[float]:
    is_fine = (column.kind == "date" and "day" in column.cycles) or (column.kind == "time" and column.origin)
    return [0.0] + [_MIN_WAVE_SCALE if is_fine else 0.0] * (len(column.features) - 1)


def _robust_moments(feature: np.ndarray) -> tuple[float, float]:
    """The mean and deviation with the outer percentiles pulled in. Features of 0 and 1 keep their scale."""
    values = feature[~np.isnan(feature)].astype(np.float64)
    if not len(values):
        return 0.0, 1.0
    if ((values == 0) | (values == 1)).all():
        return float(values.mean()), 1.0
    ends = [math.ceil(0.01 * (len(values) - 1)), math.floor(0.99 * (len(values) - 1))]
    tamed = values.clip(*np.partition(values, ends)[ends])
    mean = tamed.mean()
    deviations = (each.std() for each in (tamed, values))
    return float(mean), float(next((d for d in deviations if d > 1e-7 * abs(mean) + 1e-30), 1.0))
