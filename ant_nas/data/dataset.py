"""A study's splits, as tensors."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows


@dataclass(frozen=True)
class Dataset:
    """What a search may look at. The test split is deliberately not here."""

    preprocessing: Preprocessing
    train: Rows
    validation: Rows
    """Steers growth, stopping and calibration."""
    selection: Rows
    """Ranks finished trees. On small data it is `validation` itself."""
    is_validation_drawn: bool = True
    """Validation rows that the user gave apart are never trained on. Those drawn from the data may be."""
    synthetic: Rows | None = None
    """Rows that a teacher has labelled, with soft targets."""
    scorer: Callable[..., float] | None = None
    """The user's own metric, if it is a Python object. It travels to the workers with the data."""

    @property
    def splits(self) -> list[Rows]:
        return [self.train, self.validation, self.selection, *([self.synthetic] if self.synthetic else [])]

    @property
    def n_training_rows(self) -> int:
        """The length of an epoch."""
        return len(self.train) + len(self.synthetic or ())

    def to(self, device: torch.device) -> Self:
        """The data on a device. Inputs that would take over a third of its free memory stay behind."""
        if device.type == "cpu":
            return self
        room = torch.cuda.mem_get_info(device)[0] // 3 if device.type == "cuda" else 2**31
        splits = self.splits
        moved: dict[int, Tensor] = {id(rows.inputs): rows.inputs for rows in splits}
        moved = {key: inputs.to(device) if inputs.nbytes < room else inputs for key, inputs in moved.items()}
        names = ("train", "validation", "selection", "synthetic")
        placed: dict[str, Any] = {
            name: rows.to(device, moved[id(rows.inputs)]) for name, rows in zip(names, splits, strict=False)
        }
        if self.selection is self.validation:
            placed["selection"] = placed["validation"]
        return replace(self, **placed)

    def without_cells(self) -> Self:
        """Free the table that the rows came from, which only a teacher reads."""
        validation = replace(self.validation, table=None)
        selection = validation if self.selection is self.validation else replace(self.selection, table=None)
        return replace(
            self, train=replace(self.train, table=None), validation=validation, selection=selection
        )

    @property
    def n_held_out(self) -> int:
        return len(self.validation) + (0 if self.selection is self.validation else len(self.selection))

    @property
    def real_rows(self) -> Rows:
        """Return the training rows, and then the held-out ones."""
        rows = self.train.joined(self.validation)
        return rows if self.selection is self.validation else rows.joined(self.selection)

    def fingerprint(self) -> str:
        labels = repr(getattr(self.preprocessing.targets, "labels", None))
        splits = [rows.fingerprint() for rows in (self.train, self.validation, self.selection)]
        return hashlib.sha256("".join([labels, *splits]).encode()).hexdigest()[:16]
