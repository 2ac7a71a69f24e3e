"""What readers give: inputs and targets as the user stored them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from ant_nas.data.tables.table import Table

GIVEN_GROUPS = "groups="
"""Groups that come as an array have this name among the annotations. Messages call them so, and no
file's column is likely to be."""


class Inputs(Protocol):
    """The inputs of one kind, before they are encoded."""

    kind: ClassVar[str]

    @property
    def files(self) -> list[str] | None:
        """The name of each input's file, if each has one."""

    def __len__(self) -> int: ...


@dataclass(frozen=True)
class Images:
    kind: ClassVar[str] = "images"

    pixels: np.ndarray
    """[N, H, W, C], uint8 or float32. It may be mapped from a file."""
    files: list[str] | None = None

    def __len__(self) -> int:
        return len(self.pixels)


@dataclass(frozen=True)
class Blocks:
    """Rows that share samples, and must stay in one split even if the user names no groups."""

    numbers: np.ndarray
    straddles: np.ndarray
    """It marks the rows that share samples with the block before theirs too, and so fit no split."""


@dataclass(frozen=True)
class Examples:
    origin: str
    """What to call the data in a message."""
    inputs: Inputs
    targets: Table | None = None
    """The targets, where they are not columns of `inputs`."""
    class_labels: bool = False
    """Whether the format says that the targets are classes."""
    weights: np.ndarray | None = None
    """How much each row counts, where that is not a column of `inputs`."""
    annotations: Table | None = None
    """Columns that lie beside the inputs and are no features. A group or a time may be among them."""
    places: pd.DataFrame | None = None
    """Where each input lies in the user's data, if it is a window and no row of that."""
    blocks: Blocks | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def noun(self) -> str:
        """Messages call one input this."""
        return "row" if self.places is None else "window"

    def whereabouts(self) -> dict[str, Any]:
        """Return the columns by which a user finds each input: its file, and a window's place."""
        places = {} if self.places is None else {name: each.to_numpy() for name, each in self.places.items()}
        return places if self.inputs.files is None else {"file": self.inputs.files} | places


@dataclass(frozen=True)
class Source:
    """A data set with the parts that it came in."""

    train: Examples | None
    validation: Examples | None = None
    test: Examples | None = None

    def map(self, change: Callable[[Examples], Examples]) -> "Source":
        parts = (self.train, self.validation, self.test)
        return Source(*(None if part is None else change(part) for part in parts))

    def part(self, *preferred: str) -> Examples:
        """The first of these parts that exists, or else any."""
        parts = (getattr(self, name) for name in (*preferred, "train", "test", "validation"))
        return next(part for part in parts if part is not None)
