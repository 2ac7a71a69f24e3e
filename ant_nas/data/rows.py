"""One split of a data set, as tensors."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ant_nas.data.splits import Splitter
from ant_nas.data.tables.table import Table
from ant_nas.data.tables.times import DAY
from ant_nas.model.lowered.front_end import FrontEnd

_VALUES_PER_CHUNK = 2**18
"""The size of the batches that evaluation uses: 85 images of CIFAR-10, whose maps then stay in the cache."""
_WIDE_CHUNK_FACTOR = 8


@dataclass(frozen=True)
class RowNames:
    """What the user calls the rows of one file, their groups and their times."""

    origin: str
    numbers: pd.Index
    """Each input's number, as messages about its file give it."""
    files: list[str] | None = None
    groups: Sequence[str] = ()
    """By the numbers in `Rows.groups`."""
    has_dates: bool = False
    """Whether the times are days since 1970."""
    places: pd.DataFrame | None = None
    """Where each window lies in its recording."""

    def of_times(self, times: np.ndarray) -> np.ndarray:
        """Write dates in ISO 8601, and leave other times as the numbers that they are."""
        if not self.has_dates:
            return times
        moments = np.round(times * DAY).astype("datetime64[s]")
        return np.datetime_as_string(moments, "s" if (times % 1).any() else "D")


@dataclass(frozen=True)
class Rows:
    inputs: Tensor
    """Encoded, with the channels last. Splits of one file share it, and it may be mapped from disk."""
    index: Tensor
    """Which of `inputs` these rows are, [N]."""
    y: Tensor
    """The targets, [N] or [N, T]."""
    front_end: FrontEnd
    table: Table | None = None
    """What `inputs` was encoded from. It is kept only for a user's own teacher, which reads the cells."""
    weights: Tensor | None = None
    """How much each row counts, [N], all above 0. None means that all count the same."""
    groups: np.ndarray | None = None
    """Rows with the same number [N], such as those of one person, are not independent."""
    times: np.ndarray | None = None
    """Nor are rows whose times [N] are close."""
    exact_y: np.ndarray | None = None
    """Quantities as the user gave them, float64 [N, T]. Metrics use these, since `y` has been rounded."""
    names: RowNames | None = None
    """Like `inputs`, it is of the whole file."""

    @classmethod
    def of(cls, inputs: np.ndarray, y: np.ndarray | None, front_end: FrontEnd) -> Self:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            tensor = torch.from_numpy(inputs)
        targets = torch.zeros(len(inputs)) if y is None else torch.from_numpy(y)
        return cls(tensor, torch.arange(len(inputs)), targets, front_end)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def device(self) -> torch.device:
        return self.y.device

    def take(self, positions: Tensor | np.ndarray) -> Self:
        chosen = torch.as_tensor(positions, device=self.device)
        taken: dict[str, Any] = {
            name: values[chosen if isinstance(values, Tensor) else chosen.cpu().numpy()]
            for name, values in self._per_row.items()
        }
        return replace(self, **taken)

    def joined(self, other: Self) -> Self:
        """Return these rows, and then the others."""
        if other.inputs is not self.inputs:
            first, second = self._sharing_inputs(other)
            return first.joined(second)
        joined: dict[str, Any] = {
            name: (torch.cat if isinstance(values, Tensor) else np.concatenate)(
                [values, getattr(other, name)]
            )
            for name, values in self._per_row.items()
        }
        return replace(self, **joined)

    def _sharing_inputs(self, other: Self) -> tuple[Self, Self]:
        """Copy the rows of two files into one tensor. Each numbers its groups itself, so those are lost."""
        pieces = [rows.inputs[rows.index.to(rows.inputs.device)] for rows in (self, other)]
        inputs = torch.cat([piece.to(self.inputs.device) for piece in pieces])
        is_weighted = self.weights is not None or other.weights is not None

        def moved(rows: Self, start: int) -> Self:
            weights = rows.weights
            if is_weighted and weights is None:
                weights = rows.relative_weights()
            index = start + torch.arange(len(rows), device=rows.device)
            return type(rows)(inputs, index, rows.y, rows.front_end, weights=weights, exact_y=rows.exact_y)

        return moved(self, 0), moved(other, len(self))

    @property
    def _per_row(self) -> dict[str, Any]:
        names = ("index", "y", "weights", "groups", "times", "exact_y")
        return {name: values for name in names if (values := getattr(self, name)) is not None}

    def splitter(self, seed: int = 0) -> Splitter:
        """Return what resamples these rows by their positions."""
        return Splitter(seed, groups=self.groups, times=self.times)

    def relative_weights(self) -> Tensor:
        """The weights, with a mean of 1."""
        if self.weights is None:
            return torch.ones(len(self), device=self.device)
        return self.weights / self.weights.mean()

    def mean(self, values: Tensor) -> Tensor:
        """The weighted mean of one value for each row."""
        return values.mean() if self.weights is None else (values * self.weights).sum() / self.weights.sum()

    def sample(self, n_rows: int) -> Tensor:
        """Draw positions with replacement, each as often as its weight calls for."""
        if self.weights is None:
            return torch.randint(len(self), (n_rows,))
        return torch.multinomial(self.weights, n_rows, replacement=True)

    def thinned(self, limit: int) -> Self:
        """At most `limit` rows, evenly spaced."""
        return self if len(self) <= limit else self.take(torch.arange(limit) * len(self) // limit)

    def to(self, device: torch.device, inputs: Tensor) -> Self:
        """These rows on a device. If `inputs` is still on the CPU, each batch is copied over."""
        moved = {name: each.to(device) for name, each in self._per_row.items() if isinstance(each, Tensor)}
        return replace(self, inputs=inputs, front_end=self.front_end.on(device), **moved)  # type: ignore[arg-type]

    def raw(self, positions: Tensor) -> Tensor:
        return self.inputs.index_select(0, self.index[positions].to(self.inputs.device)).to(self.device)

    def x(self, positions: Tensor) -> Tensor:
        """Return what a tree takes. Its channels come first, and are still last in memory."""
        return self.front_end(self.raw(positions).movedim(-1, 1))

    def fingerprint(self) -> str:
        """A digest of all the targets and of the inputs or, past 256 MB, an even sample of them."""
        sample = self.thinned(max(1, 2**28 // self.inputs[0].nbytes))
        digest = hashlib.sha256(self.y.contiguous().numpy().data)
        if self.weights is not None:
            digest.update(self.weights.numpy().tobytes())
        for chunk in sample.chunks():
            digest.update(sample.raw(chunk).numpy().tobytes())
        return digest.hexdigest()[:16]

    def chunks(self, width: int = 0) -> Iterator[Tensor]:
        """The positions of all rows, in order, in batches that are small enough to evaluate.

        `width` is how many values a row turns into on the way, if that is many.
        """
        size = max(
            8, _VALUES_PER_CHUNK // max(64, self.inputs.shape[1:].numel(), width // _WIDE_CHUNK_FACTOR)
        )
        size *= 1 if self.device.type == "cpu" else 16
        return iter(torch.arange(len(self), device=self.device).split(size))
