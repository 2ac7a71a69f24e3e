"""Targets: which task they pose, and their way to tensors and back."""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from ant_nas.common.errors import InputError, listing, suggest
from ant_nas.common.schema import Schema
from ant_nas.data.rows import Rows
from ant_nas.data.settings import Task
from ant_nas.data.skew import Compression
from ant_nas.data.tables.numbers import MISSING, N_ROWS_TO_JUDGE, canonical, read_numbers, share_in_per_cent
from ant_nas.data.tables.oddities import sentinels
from ant_nas.data.tables.origins import origin_for_normal
from ant_nas.data.tables.table import Table, fold

log = logging.getLogger(__name__)

MAX_CLASSES = 5_000
_MAX_INFERRED_CLASSES = 20
"""A column of more distinct whole numbers than this is taken for a quantity."""

_LARGEST_QUANTITY = 1e38
_MAX_ROWS_TO_JUDGE_SKEW = 5_000
_WILD = 20
"""In widths of the central 90% of a target."""

_FLOOR = 1e-3
"""The least answer, as a share of a target's least positive value or of its spread. That is too little to
matter, and is not 0 because the Poisson and gamma deviances take an answer's logarithm."""
_LEAST_FLOOR = 1e-30
"""The exports' float32 still holds this."""

_AFFIRMATIVE = ("1", "1.0", "true", "yes")

Label = StrictBool | StrictInt | StrictFloat | StrictStr


def infer_task(table: Table) -> Task:
    if len(table.names) > 1:
        return "regression"
    name = table.names[0]
    reading = read_numbers(table, name)
    values = reading.values[~np.isnan(reading.values)]
    if reading.share_read < 0.9 or isinstance(table.frame[name].dtype, pd.CategoricalDtype):
        return "classification"
    if (values != values.round()).any():
        return "regression"
    are_codes = table.thinned(N_ROWS_TO_JUDGE).distinct(name)[1].str.fullmatch(r"0\d+").any()
    are_few = len(np.unique(values)) <= min(_MAX_INFERRED_CLASSES, max(2, len(values) / 3))
    return "classification" if are_codes or are_few else "regression"


def from_one_hot(table: Table) -> Table:
    """Several columns with a single 1 in each row, as one column of labels. Any other table stays."""
    if len(table.names) == 1:
        return table
    values = np.stack([read_numbers(table, name).values for name in table.names], axis=1)
    if not (np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()):
        return table
    are_numbered = table.names == [f"target_{n + 1}" for n in range(len(table.names))]
    labels = values.argmax(1) if are_numbered else np.array(table.names, dtype=object)[values.argmax(1)]
    return replace(table, frame=pd.DataFrame({"target": labels}, table.frame.index))


def labels_in(table: Table) -> tuple[np.ndarray, list[Any]]:
    """Each row's code [N] into the distinct labels, as typed. Only an empty cell has the code -1."""
    codes, cells = table.factorize(table.names[0])
    typed = [_as_label(cell) for cell in cells]
    labels = [label for label in dict.fromkeys(typed) if label != ""]
    positions = {label: position for position, label in enumerate(labels)}
    return np.array([positions.get(label, -1) for label in typed], np.int64)[codes], labels


def _as_label(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, bool | int | float):
        return cell
    return unicodedata.normalize("NFC", cell.decode() if isinstance(cell, bytes) else str(cell)).strip()


class Classes(Schema):
    task: Literal["classification"] = "classification"
    columns: tuple[str]
    labels: tuple[Label, ...]
    positive: int = 1
    """Of two classes, the number of the one that is looked for."""

    @classmethod
    def fit(cls, table: Table) -> Self:
        if len(table.names) > 1:
            raise InputError(f"Classification takes one target, got {listing(table.names)}.")
        labels = sorted(labels_in(table)[1], key=_natural_order)
        where = f"{table.origin}: {table.names[0]!r}"
        if len(labels) < 2:
            raise InputError(f"{where} has only one class, {listing(map(repr, labels))}; two are needed.")
        _check_count(len(labels), len(table), table)
        spellings = defaultdict(list)
        for label in labels:
            spellings[fold(label) if fold(label) in MISSING else canonical(fold(label))].append(repr(label))
        for key, group in spellings.items():
            if len(group) > 1:
                log.warning(f"{where} has the labels {listing(group)}, which are kept as separate classes.")
            elif key in MISSING - {"none", "-", "nil"}:
                log.warning(
                    f"{where} has the label {group[0]}, kept as a class. Empty the cells if it means missing."
                )
        return cls(columns=(table.names[0],), labels=tuple(labels))

    def with_minority_as_positive(self, table: Table, rows: np.ndarray) -> Self:
        """Of two classes, the rarer in `rows` is positive. Labels such as 0 and 1 say for themselves."""
        if len(self.labels) != 2 or fold(self.labels[1]) in _AFFIRMATIVE:
            return self
        counts = np.bincount(self.encode(table)[rows], minlength=2)
        return self.model_copy(update={"positive": int(counts[1] <= counts[0])})

    @staticmethod
    def present(table: Table) -> np.ndarray:
        return labels_in(table)[0] >= 0

    def encode(self, table: Table) -> np.ndarray:
        """Class numbers [N]; -1 where there is no label."""
        codes, labels = labels_in(table)
        numbers = self._numbers(labels)
        if -1 in numbers:
            code = numbers.index(-1)
            raise InputError(
                f"{table.place(table.names[0], int((codes == code).argmax()))}: the label {labels[code]!r} "
                f"is not among the training classes. {suggest(labels[code], self.labels)}"
            )
        return np.array([*numbers, -1], dtype=np.int64)[codes]

    def extended(self, table: Table) -> Self:
        """With the labels of `table` that are no spelling of a known one."""
        found = labels_in(table)[1]
        new = [label for label, number in zip(found, self._numbers(found), strict=True) if number < 0]
        _check_count(len(self.labels) + len(new), len(self.labels) + len(table), table)
        labels = sorted([*self.labels, *new], key=_natural_order)
        return self.model_copy(update={"labels": tuple(labels)})

    def _numbers(self, labels: list[Any]) -> list[int]:
        """-1 for a label that is unknown."""
        exact = {str(label): number for number, label in enumerate(self.labels)}
        loose = {canonical(fold(label)) or fold(label): number for number, label in enumerate(self.labels)}
        return [
            exact.get(str(label), loose.get(canonical(fold(label)) or fold(label), -1)) for label in labels
        ]

    def label(self, numbers: np.ndarray) -> np.ndarray:
        return np.array(self.labels, self._dtype)[numbers]

    @cached_property
    def _dtype(self) -> np.dtype:
        are_mixed = len({type(label) for label in self.labels}) > 1
        return np.dtype(object) if are_mixed else np.array(self.labels).dtype

    def frame(self, probabilities: np.ndarray, decisions: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(probabilities, columns=[f"prob_{label}" for label in self.labels])
        frame.insert(0, "prediction", self.label(decisions))
        return frame


class Quantities(Schema):
    task: Literal["regression"] = "regression"
    columns: tuple[str, ...]
    center: tuple[float, ...]
    scale: tuple[float, ...]
    compression: Compression | None = None
    """Of a lone target with a long tail. `center` and `scale` then apply after it."""
    floors: tuple[float | None, ...] = ()
    """The least answer for each target that training never had below 0. Models before format 3 have none."""
    units: tuple[str, ...] = ()
    """For each target, "%" or "seconds" if the cells were read from such, and otherwise empty."""

    @classmethod
    def fit(cls, table: Table, rows: np.ndarray, compression: Compression | None = None) -> Self:
        values = cls.values(table)
        for name, column in zip(table.names, values.T, strict=True):
            _announce_wild_values(table, name, column)
        values = values[rows]
        floors = tuple(map(_floor_of, values.T))
        values = compression.apply(values) if compression else values
        scale = np.where(np.ptp(values, axis=0) > 0, values.std(0), 1.0)
        return cls(
            columns=tuple(table.names),
            center=tuple(values.mean(0)),
            scale=tuple(scale),
            compression=compression,
            floors=floors,
            units=tuple(_unit_of(table, name) for name in table.names),
        )

    @classmethod
    def compression_for(cls, table: Table, rows: Rows) -> Compression | None:
        """Only a lone target is compressed. `rows` are the training rows of the same table."""
        if len(table.names) > 1:
            return None
        sample = rows.thinned(_MAX_ROWS_TO_JUDGE_SKEW)
        features = sample.x(torch.arange(len(sample))).double().numpy()
        return Compression.fit(cls.values(table)[sample.index.numpy(), 0], features, sample.splitter())

    @classmethod
    def present(cls, table: Table) -> np.ndarray:
        return ~np.isnan(cls.values(table)).any(axis=1)

    def encode(self, table: Table) -> np.ndarray:
        """Standardised targets [N, T]; NaN where one is missing."""
        return self.standardised(self.values(table))

    def extended(self, table: Table, rows: np.ndarray) -> Self:
        """The same scale, with limits that reach the targets of these training rows."""
        values = self.values(table)[rows]
        compression = self.compression.widened(values) if self.compression else None
        floors = tuple(
            floor if least >= 0 else None for floor, least in zip(self.floors, values.min(0), strict=False)
        )
        return self.model_copy(update={"compression": compression, "floors": floors})

    @property
    def least_answers(self) -> list[float]:
        """These are the floors, with minus infinity for a target that has none."""
        return [floor or -math.inf for floor in self.floors or [None] * len(self.columns)]

    @property
    def origins(self) -> list[float]:
        """An export must count each answer from this for float32 to hold it. Most are 0."""
        if self.compression:  # which is never chosen for values that are far from 0
            return [0.0]
        return list(map(origin_for_normal, self.center, self.scale))

    def standardised(self, values: np.ndarray) -> np.ndarray:
        values = self.compression.apply(values) if self.compression else values
        return ((values - self.center) / self.scale).astype(np.float32)

    def decode(self, means: np.ndarray) -> np.ndarray:
        """Return answers in the user's units: [N] for one target, else [N, T]."""
        return self._decode(means, self.least_answers)

    def decode_interval(self, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Decode an interval's ends. The lower may go down to 0, so that it covers a target of 0."""
        least = np.minimum(self.least_answers, 0)
        if self.compression and self.compression.limits[0] == 0:  # which is how format 2 says never negative
            least = np.zeros(1)
        return self._decode(lower, least), self._decode(upper, np.maximum(least, self.least_answers))

    def _decode(self, standardised: np.ndarray, least: ArrayLike) -> np.ndarray:
        values = standardised.astype(np.float64) * self.scale + self.center
        values = np.maximum(self.compression.undo(values) if self.compression else values, least)
        return values[..., 0] if len(self.columns) == 1 else values

    def frame(self, means: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.decode(means), columns=list(self.columns))

    @staticmethod
    def values(table: Table) -> np.ndarray:
        """Return the targets as the user gave them, float64 [N, T]."""
        expected = "a number, as a target of regression must be"
        values = np.stack([read_numbers(table, n).checked(table, n, expected) for n in table.names], axis=1)
        for row, column in np.argwhere(np.abs(values) > _LARGEST_QUANTITY)[:1]:
            place = table.place(table.names[column], row)
            raise InputError(
                f"{place}: {values[row, column]:g} is too large for a target. Correct or empty it."
            )
        return values


Targets = Annotated[Classes | Quantities, Field(discriminator="task")]


def _floor_of(values: np.ndarray) -> float | None:
    if values.min() < 0:
        return None
    least_positive = values[values > 0].min(initial=np.inf)
    return max(_FLOOR * float(min(least_positive, values.std())), _LEAST_FLOOR)


def _unit_of(table: Table, name: str) -> str:
    if pd.api.types.is_timedelta64_dtype(table.frame[name]):
        return "seconds"
    return "%" if share_in_per_cent(table, name) else ""


def _announce_wild_values(table: Table, name: str, values: np.ndarray) -> None:
    if codes := sentinels(values):
        place = table.place(name, int((values == codes[0]).argmax()))
        log.warning(f"{place}: {codes[0]:g} looks like a code for no value. If it is one, empty those cells.")
        return
    low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95])
    distances = np.nan_to_num(np.abs(values - middle))
    row = int(distances.argmax())
    outweighs_the_rest = distances[row] ** 2 > 0.2 * np.square(distances).sum()
    if high > low and distances[row] > _WILD * (high - low) and outweighs_the_rest:
        log.warning(
            f"{table.place(name, row)}: {values[row]:g} is far outside the usual {low:g} to {high:g}, "
            "and may ruin the model. If it is a mistake, correct or empty it."
        )


def _check_count(n_labels: int, n_rows: int, table: Table) -> None:
    if n_labels > min(MAX_CLASSES, max(_MAX_INFERRED_CLASSES, 0.9 * n_rows)):
        raise InputError(
            f"{table.origin}: {table.names[0]!r} has {n_labels:,} distinct labels in {len(table):,} rows. "
            f"The limit is {MAX_CLASSES:,} classes, and most need several rows. Check --target and --task."
        )


def _natural_order(label: Any) -> tuple[bool, float, str]:
    """Numbers by value, then text."""
    is_number = not isinstance(label, str) or re.fullmatch(r"-?\d+(\.\d+)?", label)
    return (False, float(label), str(label)) if is_number else (True, 0.0, label)
