"""What a kind of input provides. `kinds.py` lists those that exist."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from torch import Tensor

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.data.examples import Examples
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.rows import Rows
from ant_nas.data.settings import AugmentSettings, DataSettings
from ant_nas.model.feature_layout import FeatureLayout
from ant_nas.model.lowered.front_end import FrontEnd

Augmentation = Callable[[Tensor], Tensor]


class Synthesizer(Protocol):
    block_rows: int
    """So many rows are drawn and labelled at a time."""

    def capacity(self, n_outputs: int) -> int:
        """Return how many rows fit into memory, with a teacher's answers."""

    def draw(self, n_rows: int) -> Rows:
        """Return new rows that resemble the real ones, without targets."""


class Encoding(Schema, ABC):
    """The class is a kind of input, and an instance is that kind's preprocessing, fitted to some rows."""

    noun: ClassVar[str]
    """Messages call such data by it, as in "the model is for a table"."""
    study: ClassVar[str]
    """This bundled study serves unless the user names another."""
    sections: ClassVar[tuple[str, ...]] = ()
    """A study may have these sections, which `traits` switches on."""
    groups_to_halve: ClassVar[int] = 0
    """Validation rows of fewer groups stay whole, however many the rows are."""

    kind: str

    @classmethod
    def arranged(cls, examples: Examples, settings: DataSettings) -> Examples:
        """Turn what a reader gave into this kind's inputs, if no reader gives those itself."""
        return examples

    @classmethod
    @abstractmethod
    def fit(
        cls, inputs: Any, rows: np.ndarray, settings: DataSettings, reserved: list[str]
    ) -> tuple[Self, np.ndarray]:
        """Fit on the training `rows`, and encode all the inputs. `reserved` columns are not features."""

    def encode(self, examples: Examples) -> np.ndarray:
        """Return the inputs as one array, with the channels last."""
        if examples.inputs.kind != self.kind:
            raise InputError(f"{examples.origin} is not {self.noun}, which is what the model is for.")
        return self._encode(examples.inputs, examples.origin)

    @abstractmethod
    def _encode(self, inputs: Any, origin: str) -> np.ndarray: ...

    @abstractmethod
    def front_end(self) -> FrontEnd:
        """Lower the rest of the preprocessing, which runs on each batch and inside every export."""

    def graph_front_end(self) -> FrontEnd:
        """Return the front end of an exported graph, if that takes its input in another layout."""
        return self.front_end()

    def feature_layout(self) -> FeatureLayout | None:
        """Return where the categories and the flags lie among the front end's outputs, if there are any."""
        return None

    def read_options(self, options: ReadOptions) -> ReadOptions:
        """Add what the readers must know to read new data as they read the training data."""
        return options

    def describe(self) -> dict[str, Any]:
        """Return what the JSON file beside an export says of its input, besides the shape."""
        return {}

    def unused_columns(self) -> dict[str, str]:
        """Return the columns that give no feature, each with the reason."""
        return {}

    def column_slices(self) -> dict[str, slice]:
        """Return where each of the user's columns lies among the encoded inputs, if there are columns."""
        return {}

    def time_features(self) -> dict[str, int]:
        """Return the position of each encoded input that is a date, by the name of its column."""
        return {}

    def announce_leaks(self, train: Rows) -> None:
        """Warn of inputs that give the target away."""

    def traits(self, train: Rows) -> set[str]:
        """Return those of `sections` that apply to these rows."""
        return set()

    def augmentation(self, settings: AugmentSettings) -> Augmentation | None:
        """Return what changes a batch at random, if anything does."""
        return None

    def synthesizer(self, train: Rows) -> Synthesizer:
        """Return what makes the rows that a teacher labels."""
        raise InputError(f"There are no synthetic rows for {self.noun}, so give --teacher none.")
