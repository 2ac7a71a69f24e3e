"""A table whose cells have not been interpreted yet."""

import io
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, listing, suggest

log = logging.getLogger(__name__)

MAX_COLUMNS = 10_000
_SURE_MARKS = {
    name: re.compile(rf"^[-+]?(?:\d+[{mark}](?:\d{{1,2}}|\d{{4,}})|(?:0|\d{{4,}})[{mark}]\d+)$", re.MULTILINE)
    for name, mark in [("point", "."), ("comma", ",")]
}


def fold(text: object, *, match_case: bool = False) -> str:
    """Text without the differences that people don't mean: spacing, letter case and Unicode form."""
    tidy = " ".join(unicodedata.normalize("NFKC", str(text)).replace("\u200b", "").split())
    return tidy if match_case else tidy.casefold()


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    files: ClassVar[None] = None

    origin: str
    frame: pd.DataFrame
    """Its index numbers the rows as the user would."""
    named: bool = True
    """False for arrays, whose columns have only positions."""
    decimal: str | None = None
    """"point" or "comma", if the user has said which."""
    day_first: bool | None = None
    marks: set[str] | None = None
    """The decimal marks that the file showed, if some of its numbers have been parsed already."""
    date_orders: dict[str, bool] = field(default_factory=dict)
    """Whether each column's dates have been read day first. The pieces of one file share it."""
    is_text: bool = False
    """Whether it comes from a file that gives its cells no types, such as CSV."""
    labels: dict[str, Any] = field(default_factory=dict)
    """What a DataFrame called each column, before the names were tidied."""

    def __post_init__(self) -> None:
        if self.frame.shape[1] > MAX_COLUMNS:
            raise InputError(
                f"{self.origin} has {self.frame.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}."
            )

    @classmethod
    def of(cls, origin: str, values: Any, names: Sequence[str] | None = None, *, first_row: int = 1) -> Self:
        """Wrap a DataFrame, a Series or an array of one or two dimensions."""
        frame = pd.DataFrame(values)
        named = names is not None or not all(isinstance(name, int) for name in frame.columns)
        given = names or list(frame.columns)
        frame = frame.set_axis(distinct_names(given), axis=1)
        labels = dict(zip(frame.columns, given, strict=True))
        dtypes = {name: dtype for name, dtype in frame.dtypes.items() if isinstance(dtype, np.dtype)}
        if foreign := {name: dtype.newbyteorder("=") for name, dtype in dtypes.items() if not dtype.isnative}:
            frame = frame.astype(foreign)
        return cls(
            origin, frame.set_axis(pd.RangeIndex(first_row, first_row + len(frame))), named, labels=labels
        )

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    @cached_property
    def _folded_names(self) -> dict[str, str]:
        return {fold(name): name for name in reversed(self.names)}

    def find(self, name: str) -> str | None:
        """This table's spelling of a column's name."""
        return name if name in self.frame.columns else self._folded_names.get(fold(name))

    def require(self, name: str, purpose: str) -> str:
        if (found := self.find(name)) is None:
            hint = suggest(name, self.names)
            if not self.named:
                hint = f"Add a header row that names the columns, or give a number: {listing(self.names)}."
            raise InputError(f"{self.origin} has no column {name!r} ({purpose}). {hint}")
        return found

    def select(self, names: Sequence[str]) -> Self:
        return replace(self, frame=self.frame[list(names)])

    def place(self, name: str, position: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.origin}, row {self.frame.index[position]}, column {name!r}"

    def head(self, limit: int) -> Self:
        return replace(self, frame=self.frame.head(limit), date_orders={})

    def thinned(self, limit: int) -> Self:
        """At most `limit` rows, evenly spaced."""
        if len(self) <= limit:
            return self
        rows = np.arange(limit) * len(self) // limit
        return replace(self, frame=self.frame.iloc[rows], marks=self.decimal_marks, date_orders={})

    def factorize(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's code [N] into the column's distinct cells. A missing value is ""."""
        if name not in self._factorized:
            try:
                codes, cells = pd.factorize(self.frame[name])
            except (TypeError, NotImplementedError):
                raise InputError(
                    f"{self.origin}: column {name!r} holds lists or other nested values."
                ) from None
            cells = np.asarray(cells, dtype=object)
            if (codes < 0).any():
                codes[codes < 0] = len(cells)
                cells = np.append(cells, np.array([""], dtype=object))
            self._factorized[name] = codes.astype(np.min_scalar_type(len(cells))), cells
        return self._factorized[name]

    def distinct(self, name: str, *, match_case: bool = False) -> tuple[np.ndarray, pd.Series]:
        """As `factorize`, with the cells as folded text."""
        codes, cells = self.factorize(name)
        if (name, match_case) not in self._folded:
            texts = [fold(cell, match_case=match_case) for cell in cells]
            self._folded[name, match_case] = pd.Series(texts, dtype=object)
        return codes, self._folded[name, match_case]

    @cached_property
    def typed(self) -> Self:
        """The table with the types that `pandas.read_csv` would give its cells."""
        texts = self.frame.select_dtypes(exclude="number")
        if not self.is_text or texts.empty:
            return self
        mark = "," if ({self.decimal} if self.decimal else self.decimal_marks) == {"comma"} else "."
        written = io.StringIO(texts.to_csv(index=False, header=False, decimal=mark))
        typed = pd.read_csv(
            written, names=list(texts), decimal=mark, skip_blank_lines=False, low_memory=False
        )
        frame = self.frame.copy()
        frame[list(texts)] = typed.set_axis(frame.index)
        return replace(self, frame=frame, is_text=False)

    def forget(self) -> None:
        """Free what `factorize` and `distinct` have remembered."""
        self._factorized.clear()
        self._folded.clear()

    @cached_property
    def _factorized(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {}

    @cached_property
    def _folded(self) -> dict[tuple[str, bool], pd.Series]:
        return {}

    @cached_property
    def decimal_marks(self) -> set[str]:
        if self.marks is not None:
            return self.marks
        return shown_marks(
            self.frame.head(1000).select_dtypes(include=["object", "string"]).to_numpy().ravel()
        )


def shown_marks(cells: Iterable[object]) -> set[str]:
    """The marks that these cells can only be using as decimal marks."""
    text = "\n".join(str(cell).strip() for cell in cells)
    return {name for name, pattern in _SURE_MARKS.items() if pattern.search(text)}


def distinct_names(names: Sequence[object]) -> list[str]:
    """Column names with blanks filled and repeats numbered."""
    seen: dict[str, int] = {}
    result = []
    for position, raw in enumerate(names, start=1):
        name = " ".join(str(raw).split()) or f"unnamed {position}"
        seen[name] = seen.get(name, 0) + 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        if seen[name] > 1:
            log.warning(f"Several columns are named {name!r}, so column {position} is called {result[-1]!r}.")
    return result
