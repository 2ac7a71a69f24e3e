"""How a text file parts its cells, and its rows as the `csv` module sees them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ant_nas.data.readers.limits import MAX_CELLS_A_ROW
from ant_nas.data.tables.table import fold

_SEPARATORS = "\t;|,"
"""In order of preference: in a file where another splits as evenly as the comma, commas are decimal marks."""
_LONGEST_CELL = 2**31 - 1
_N_ROWS_TO_JUDGE = 200


@dataclass(frozen=True)
class Dialect:
    separator: str
    """A space stands for any run of white space."""
    quote: str = '"'
    escape: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """For `csv.reader` and `pandas.read_csv` alike."""
        return {
            "delimiter": self.separator,
            "quotechar": self.quote,
            "escapechar": self.escape,
            "skipinitialspace": self.separator != "\t",
        }

    def tidy(self, lines: Iterable[str]) -> Iterator[str]:
        if self.separator != " ":
            return iter(lines)
        return (line.replace("\t", " ").strip() + "\n" for line in lines)


def guess_dialect(lines: Sequence[str], wanted: set[str]) -> Dialect:
    """The separator that gives the most rows of one width, above 1. White space is the last resort."""

    def rows(separator: str) -> list[list[str]]:
        dialect = Dialect(separator)
        with long_cells():
            return list(
                islice(filter(any, csv.reader(dialect.tidy(lines), **dialect.options)), _N_ROWS_TO_JUDGE)
            )

    def evenness(separator: str) -> float:
        widths = Counter(map(len, rows(separator)))
        return max((n for width, n in widths.items() if width > 1), default=0) / max(1, widths.total())

    def has_wanted(separator: str) -> bool:
        return any(
            wanted.intersection(map(fold, row[:MAX_CELLS_A_ROW])) for row in rows(separator) if len(row) > 1
        )

    if all(separator not in line for line in lines for separator in " \t;|"):
        return Dialect(",")
    best = max(_SEPARATORS, key=evenness)
    if best == "\t" and not has_wanted(best):  # columns may be aligned by spaces and tabs together
        is_aligned = sum(bool(re.search(r"\S {2,}\S", line)) for line in lines) > len(lines) / 2
        if (is_aligned or has_wanted(" ")) and evenness(" ") > 0.9:
            return Dialect(" ")
    return Dialect(" " if evenness(best) < 0.5 and evenness(" ") > 0.9 else best)


@contextmanager
def long_cells() -> Iterator[None]:
    usual = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(usual)
