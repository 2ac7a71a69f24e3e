"""Cross-validation within the training rows, by which a teacher makes all its choices."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from ant_nas.common.budget import Budget
from ant_nas.data.rows import Rows
from ant_nas.data.splits import INDEPENDENT

N_FOLDS = 8
_MAX_FOLD_ROWS = 400
"""Some 3,000 rows tell the recipes apart, and a large table trains on all its others."""
_TEMPERATURES = (0.6, 0.8, 1.0, 1.3, 1.7, 2.3, 3.0)
_MAX_SAMPLE_ROWS = 60_000
_MAX_SAMPLE_VALUES = 2**23
"""Decision trees need all their rows in memory, and must take their first round in about a second."""


@dataclass(frozen=True)
class Sample:
    """Some of `rows`, as the arrays that a library takes."""

    rows: Rows
    positions: Tensor
    x: np.ndarray
    targets: np.ndarray
    """One-hot classes or standardised quantities, [N, K]."""
    weights: np.ndarray

    @classmethod
    def of(cls, rows: Rows, n_outputs: int, positions: Tensor | None = None) -> Self:
        """Without `positions`, take all the rows, or as many as fit at random."""
        if positions is None:
            n_values = rows.inputs[0].numel() + n_outputs
            positions = torch.randperm(len(rows))[: min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // n_values)]
        targets = targets_of(rows.y[positions], n_outputs)
        weights = rows.relative_weights()[positions]
        return cls(rows, positions, rows.x(positions).numpy(), targets.numpy(), weights.numpy())

    @property
    def classifies(self) -> bool:
        return not self.rows.y.is_floating_point()

    def take(self, is_chosen: np.ndarray) -> Self:
        arrays = {name: getattr(self, name)[is_chosen] for name in ("positions", "x", "targets", "weights")}
        return replace(self, **arrays)


def targets_of(y: Tensor, n_outputs: int) -> Tensor:
    """Return one-hot classes or standardised quantities, [..., K]."""
    return y if y.is_floating_point() else one_hot(y, n_outputs).float()


@dataclass(frozen=True)
class Folds:
    """Member m of every ensemble leaves out fold m. On a large table, most rows are in no fold."""

    rows: Rows
    n_outputs: int
    held: Tensor
    """The positions of each fold's rows, [N_FOLDS, H]."""
    is_hidden: Tensor
    """Each member is kept from its fold, and from all rows of that fold's groups or period, [N_FOLDS, N]."""

    @classmethod
    def draw(cls, rows: Rows, n_outputs: int) -> Self:
        size = min(len(rows) // N_FOLDS, _MAX_FOLD_ROWS)
        sample = torch.randperm(len(rows))[: N_FOLDS * size].numpy()
        splitter = rows.splitter()
        if len(folds := splitter.folds(sample, N_FOLDS)) < 2:  # Rows of one group can only be told by row.
            splitter = INDEPENDENT
            folds = splitter.folds(sample, N_FOLDS)
        # The members run side by side, so folds of whole groups are repeated or cut to one number and size.
        folds = [folds[member % len(folds)] for member in range(N_FOLDS)]
        held = np.stack([np.resize(fold, size) for fold in folds])
        is_hidden = np.stack([splitter.related(fold, len(rows)) for fold in folds])
        return cls(rows, n_outputs, torch.from_numpy(held), torch.from_numpy(is_hidden))

    @property
    def classifies(self) -> bool:
        return not self.rows.y.is_floating_point()

    def may_learn(self, positions: Tensor, n_members: int) -> Tensor:
        """Which members may train on which of these rows, [M, N]."""
        return ~self.is_hidden[:n_members, positions]

    def targets(self, positions: Tensor) -> Tensor:
        return targets_of(self.rows.y[positions], self.n_outputs)

    def sample(self, positions: Tensor | None = None) -> Sample:
        return Sample.of(self.rows, self.n_outputs, positions)

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1) if self.classifies else outputs

    def loss(self, answers: Tensor) -> float:
        """The NLL or the squared error of answers [M, H, K] to the first M folds."""
        y = self.rows.y[self.held[: len(answers)]]
        if self.classifies:
            return -self.mean(answers.gather(2, y.unsqueeze(2)).clamp(min=1e-8).log()).item()
        return self.mean((answers - y).square()).mean().item()

    def mean(self, values: Tensor) -> Tensor:
        """The weighted mean [K] of values [M, H, K] for the first M folds."""
        if self.rows.weights is None:
            return values.mean((0, 1))
        weights = self.rows.weights[self.held[: len(values)]].unsqueeze(2)
        return (values * weights).sum((0, 1)) / weights.sum()

    def tempered_loss(self, outputs: Tensor) -> float:
        """At the best temperature, since averaging its members cures much of an ensemble's overconfidence."""
        return min(self.loss(self.answers(outputs / t)) for t in (_TEMPERATURES if self.classifies else [1]))


@dataclass(frozen=True)
class Expert:
    """A trained ensemble."""

    kind: str
    options: dict[str, Any]
    """With `kind`, they rebuild the module."""
    module: nn.Module
    recipe: "Recipe"
    outputs: Tensor = field(default_factory=lambda: torch.empty(0))
    """Each member's outputs for the fold that it left out, [M, H, K]. A refitted expert left out none."""


@dataclass(frozen=True)
class Recipe(ABC):
    """How an expert is trained. It is stored with the expert as plain data."""

    @abstractmethod
    def fit(self, folds: Folds, budget: Budget) -> Expert:
        """Train an expert, with outputs for the folds."""

    @abstractmethod
    def refit(self, expert: Expert, sample: Sample, budget: Budget) -> Expert:
        """Return an expert like this one that has learned all the sample's rows, if the time allows."""
