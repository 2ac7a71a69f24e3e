"""A table whose cells have not been interpreted yet."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, suggest

log = logging.getLogger(__name__)

MAX_COLUMNS = 10_000


def fold(text: object, *, match_case: bool = False) -> str:
    """Text without the differences that people don't mean: spacing, letter case and Unicode form."""
    tidy = " ".join(unicodedata.normalize("NFKC", str(text)).replace("\u200b", "").split())
    return tidy if match_case else tidy.casefold()


@dataclass(frozen=True)
class Table:
    origin: str
    frame: pd.DataFrame
    """Its index numbers the rows as the user would."""
    named: bool = True
    """False for arrays, whose columns have only positions."""
    decimal: str | None = None
    """"point" or "comma", if the user has said which."""
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if self.frame.shape[1] > MAX_COLUMNS:
            raise InputError(
                f"{self.origin} has {self.frame.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}."
            )

    @classmethod
    def of(cls, origin: str, values: Any, names: Sequence[str] | None = None) -> Self:
        """Wrap a DataFrame, a Series or an array of one or two dimensions."""
        frame = pd.DataFrame(values)
        named = names is not None or not all(isinstance(name, int) for name in frame.columns)
        frame = frame.set_axis(distinct_names(names or list(frame.columns)), axis=1)
        return cls(origin, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), named)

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
            raise InputError(f"{self.origin} has no column {name!r} ({purpose}). {suggest(name, self.names)}")
        return found

    def select(self, names: Sequence[str]) -> Self:
        return replace(self, frame=self.frame[list(names)])

    def place(self, name: str, position: int) -> str:
        """Where a cell is, for a message."""
        return f"{self.origin}, row {self.frame.index[position]}, column {name!r}"

    def distinct(self, name: str, *, match_case: bool = False) -> tuple[np.ndarray, pd.Series]:
        """Each row's code [N] into the column's distinct cells, as folded text. Empty cells are ""."""
        column = self.frame[name]
        try:
            codes, cells = pd.factorize(column, use_na_sentinel=False)
        except TypeError:
            raise InputError(f"{self.origin}: column {name!r} holds lists or other nested values.") from None
        texts = ["" if pd.isna(cell) else fold(cell, match_case=match_case) for cell in cells]
        return codes, pd.Series(texts, dtype=object)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that the table's first rows can only be using as decimal marks."""
        text = self.frame.head(1000).select_dtypes(include=["object", "string"])
        cells = "\n".join(str(cell).strip() for cell in text.to_numpy().ravel())
        found = re.findall(
            r"^[-+]?(?:\d+([.,])(?:\d{1,2}|\d{4,})|(?:0|\d{4,})([.,])\d+)$", cells, re.MULTILINE
        )
        return {"point" if "." in marks else "comma" for marks in found}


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
