"""The fitted rules that turn one column into features."""

import logging
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from ant_nas.common.errors import listing
from ant_nas.common.schema import Schema
from ant_nas.data.tables.dates import read_dates
from ant_nas.data.tables.numbers import canonical, read_numbers, share_in_per_cent
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

_LARGEST = float(np.finfo(np.float32).max)


class NumberColumn(Schema):
    """The value, NaN if it is missing; then, with `flag_missing`, 1 where it is."""

    kind: Literal["number"] = "number"
    name: str
    flag_missing: bool = False
    missing: tuple[str, ...] = ()
    """Stray words among the training file's numbers, which count as missing cells."""
    decimal: str | None = None
    """The training file's decimal mark, for files that do not show theirs."""
    per_cent: bool = False

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"][: 1 + self.flag_missing]

    def encode(self, table: Table, name: str) -> np.ndarray:
        values = read_numbers(table, name, self.missing, self.decimal).checked(table, name, "a number")
        if (share := share_in_per_cent(table, name)) and (share < 1 or not self.per_cent):
            others = "others do not" if share < 1 else "in training they did not"
            log.warning(f"{table.origin}: cells of {name!r} end in %, and {others}. 5% is read as 0.05.")
        return np.stack([values.clip(-_LARGEST, _LARGEST), np.isnan(values)], axis=1)[:, : len(self.features)]


class CategoryColumn(Schema):
    """One feature for each category, which is 1 where the folded cell equals it."""

    kind: Literal["category"] = "category"
    name: str
    categories: tuple[str, ...]
    complete: bool = True
    """False if training had further categories, too rare to get a feature."""
    match_case: bool = False

    @property
    def features(self) -> list[str]:
        return [f"{self.name} = {category or '(missing)'}" for category in self.categories]

    def encode(self, table: Table, name: str) -> np.ndarray:
        codes, cells = table.distinct(name, match_case=self.match_case)
        cells = cells.map(canonical)
        positions = pd.Index(self.categories).get_indexer(cells)
        if self.complete and (unseen := sorted(set(cells[positions < 0]) - {""})):
            log.warning(f"{table.origin}: {name!r} has categories unseen in training: {listing(unseen)}.")
        return positions[codes, None] == np.arange(len(self.categories))


class DateColumn(Schema):
    """Days since 1970 in UTC; then the sine and cosine of the phase in each cycle."""

    kind: Literal["date"] = "date"
    name: str
    cycles: dict[str, float]
    """The length of each cycle in days."""
    day_first: bool | None = None

    @property
    def features(self) -> list[str]:
        return [self.name, *(f"{self.name} {f}({cycle})" for cycle in self.cycles for f in ("sin", "cos"))]

    def encode(self, table: Table, name: str) -> np.ndarray:
        days = read_dates(table, name, self.day_first).checked(table, name, "a date")
        waves = [
            f(2 * np.pi * (days % length) / length)
            for length in self.cycles.values()
            for f in (np.sin, np.cos)
        ]
        return np.stack([days, *waves], axis=1)


Column = Annotated[NumberColumn | CategoryColumn | DateColumn, Field(discriminator="kind")]
