"""The fitted rules that turn one column into features.

`encode` takes a whole column in any spelling. `encode_cell` is its short cut for one plain cell, and gives
None for any cell that needs more thought, or a warning.

A number, a date or a time is counted from its column's `origin`, which is 0 unless float32 needs another.
"""

import logging
import math
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from ant_nas.common.errors import listing
from ant_nas.common.schema import Schema
from ant_nas.data.tables.dates import read_dates
from ant_nas.data.tables.numbers import canonical, read_numbers, share_in_per_cent
from ant_nas.data.tables.table import Table, fold
from ant_nas.data.tables.times import DAY, read_seconds

log = logging.getLogger(__name__)

_LARGEST = float(np.finfo(np.float32).max)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")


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
    unit: str = ""
    sentinels: tuple[float, ...] = ()
    """Numbers such as -999, which count as missing cells too."""
    is_boolean: bool | None = None
    """Whether training had only 0 and 1, or words for them. Models before format 3 do not say."""
    words: tuple[str, ...] = ()
    """Training wrote such a column's 0 and its 1 in these ways."""
    origin: float = 0.0

    @property
    def features(self) -> list[str]:
        return [self.name, f"{self.name} is missing"][: 1 + self.flag_missing]

    def encode(self, table: Table, name: str) -> np.ndarray:
        reading = read_numbers(table, name, self.missing, self.decimal, self.unit)
        values = reading.checked(table, name, f"a number in {self.unit}" if self.unit else "a number")
        if self.sentinels:
            values = np.where(self._is_sentinel(values), np.nan, values)
        if (share := share_in_per_cent(table, name)) and (share < 1 or not self.per_cent):
            others = "others do not" if share < 1 else "in training they did not"
            log.warning(f"{table.origin}: cells of {name!r} end in %, and {others}. 5% is read as 0.05.")
        values = (values - self.origin).clip(-_LARGEST, _LARGEST)
        return np.stack([values, np.isnan(values)], axis=1) if self.flag_missing else values[:, None]

    def encode_cell(self, cell: object) -> list[float] | None:
        if cell is None:
            cell = math.nan
        if not isinstance(cell, float | int | np.floating | np.integer) or isinstance(cell, np.timedelta64):
            return None
        if -_LARGEST <= cell <= _LARGEST and not (
            self.sentinels and self._is_sentinel(np.array(float(cell)))
        ):
            value = float(cell) - self.origin
            return [value, 0.0] if self.flag_missing else [value]
        return [math.nan, 1.0] if self.flag_missing and cell != cell else None

    def _is_sentinel(self, values: np.ndarray) -> np.ndarray:
        """Compare in float32, as the exports do, since a column of that type cannot hold -999.9 exactly."""
        with np.errstate(over="ignore"):
            return np.isin(values.astype(np.float32), np.array(self.sentinels, np.float32))


class CategoryColumn(Schema):
    """One feature for each category, which is 1 where the folded cell equals it."""

    kind: Literal["category"] = "category"
    name: str
    categories: tuple[str, ...]
    complete: bool = True
    """False if training had further categories, too rare to get a feature."""
    match_case: bool = False
    spellings: tuple[str, ...] = ()
    """How training wrote the categories, for exports, which cannot fold text as Python does."""

    @property
    def features(self) -> list[str]:
        return [f"{self.name} = {category or '(missing)'}" for category in self.categories]

    def code(self, cell: object) -> int | None:
        """The position of a cell's category, if it has one."""
        return self._codes.get(canonical(fold(cell, match_case=self.match_case)))

    def codes_by_spelling(self) -> dict[str, int]:
        """Each category as training wrote it, and in the usual letter cases and Unicode forms."""
        known = [*self.categories, *self.spellings]
        cases = (str, str.lower, str.upper, str.title, str.capitalize)
        cased = [case(text) for text in known for case in cases]
        texts = [*cased, *(unicodedata.normalize("NFD", text) for text in known)]
        return {text: code for text in texts if (code := self.code(text)) is not None}

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    def encode(self, table: Table, name: str) -> np.ndarray:
        codes, cells = table.distinct(name, match_case=self.match_case)
        cells = cells.map(canonical)
        positions = pd.Index(self.categories).get_indexer(cells)
        if self.complete and (unseen := sorted(set(cells[positions < 0]) - {""})):
            log.warning(f"{table.origin}: {name!r} has categories unseen in training: {listing(unseen)}.")
        return positions[codes, None] == np.arange(len(self.categories))

    def encode_cell(self, cell: object) -> list[float] | None:
        if not isinstance(cell, str | int | float | None) or (code := self.code(cell)) is None:
            return None
        return [float(n == code) for n in range(len(self.categories))]


class DateColumn(Schema):
    """Days since 1970 in UTC; then the sine and cosine of the phase in each cycle."""

    kind: Literal["date"] = "date"
    name: str
    cycles: dict[str, float]
    """The length of each cycle in days."""
    day_first: bool | None = None
    origin: float = 0.0
    rounded: bool = False
    """Whether the phases are those of the first feature in float32, which is all that an export is given."""

    @property
    def features(self) -> list[str]:
        return [self.name, *(f"{self.name} {f}({cycle})" for cycle in self.cycles for f in ("sin", "cos"))]

    @property
    def periods(self) -> list[float]:
        return list(self.cycles.values())

    def encode(self, table: Table, name: str) -> np.ndarray:
        # Without an origin, float32 has no room for parts of a second.
        reading = read_dates(table, name, self.day_first, unit="us" if self.origin else "s")
        return np.stack(self._features(reading.checked(table, name, "a date")), axis=1)

    def encode_cell(self, cell: object) -> list[float] | None:
        text = cell.isoformat() if isinstance(cell, date) else cell
        if isinstance(text, str) and _ISO_DATE.fullmatch(text):
            with suppress(ValueError):
                days = datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() / DAY
                return self._features(days)
        return None

    def _features(self, days: Any) -> list[Any]:
        counted = days - self.origin
        if self.rounded:
            days = np.float32(counted).astype(np.float64) + self.origin
        angles = [2 * np.pi * (days % length) / length for length in self.periods]
        return [counted, *(f(angle) for angle in angles for f in (np.sin, np.cos))]


class TimeColumn(Schema):
    """Seconds; then, for a time of day, the sine and cosine of its phase."""

    kind: Literal["time"] = "time"
    name: str
    is_clock: bool
    origin: float = 0.0

    @property
    def features(self) -> list[str]:
        return [self.name, *(f"{self.name} {f}(day)" for f in ("sin", "cos") if self.is_clock)]

    @property
    def periods(self) -> list[float]:
        return [DAY] if self.is_clock else []

    def encode(self, table: Table, name: str) -> np.ndarray:
        expected = "a time of day" if self.is_clock else "a duration"
        seconds = read_seconds(table, name, is_clock=self.is_clock).checked(table, name, expected)
        waves = [f(2 * np.pi * seconds / DAY) for f in (np.sin, np.cos) if self.is_clock]
        return np.stack([seconds - self.origin, *waves], axis=1)

    def encode_cell(self, cell: object) -> list[float] | None:
        return None


Column = Annotated[NumberColumn | CategoryColumn | DateColumn | TimeColumn, Field(discriminator="kind")]
