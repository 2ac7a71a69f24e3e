"""Which of a table's encoded features are numbers, flags and the values of categories."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Self

AUTO = "auto"
"""This value of the option `lookup` asks growth to fill in the table's layout."""
NUMBERS = "n"
FLAGS = "f"
CATEGORY = "c"

Run = tuple[str, int]
"""A kind of feature, and how many such follow each other."""


@dataclass(frozen=True)
class FeatureLayout:
    """Says which features are numbers, which are flags of 0 or 1, and which are the values of a category.

    As text, "n3 c5 f1" is three numbers, a category with five values, and a flag.
    """

    runs: tuple[Run, ...]

    @classmethod
    def of(cls, runs: Iterable[Run]) -> Self:
        """Join neighbouring runs of numbers or of flags, which keeps a wide table's text short."""
        joined: list[Run] = []
        for kind, alike in groupby(runs, key=lambda run: run[0]):
            if kind == CATEGORY:
                joined += alike
            else:
                joined.append((kind, sum(length for _, length in alike)))
        return cls(tuple(joined))

    @classmethod
    def parse(cls, text: str, n_features: int) -> Self:
        words = str(text).split()
        if not all(re.fullmatch(f"[{NUMBERS}{FLAGS}{CATEGORY}][1-9][0-9]*", word) for word in words):
            raise ValueError(f"lookup must be {AUTO!r} or a layout such as 'n3 c5 f1', got {text!r}.")
        runs = tuple((word[0], int(word[1:])) for word in words)
        if (n_listed := sum(length for _, length in runs)) != n_features:
            raise ValueError(f"lookup {text!r} lays out {n_listed} features.")
        return cls(runs)

    def __str__(self) -> str:
        return " ".join(f"{kind}{length}" for kind, length in self.runs)

    @property
    def has_only_numbers(self) -> bool:
        return all(kind == NUMBERS for kind, _ in self.runs)

    @property
    def category_sizes(self) -> list[int]:
        return [length for kind, length in self.runs if kind == CATEGORY]

    def positions(self, wanted: str) -> list[int]:
        """List the features of one kind."""
        kinds = [kind for kind, length in self.runs for _ in range(length)]
        return [position for position, kind in enumerate(kinds) if kind == wanted]
