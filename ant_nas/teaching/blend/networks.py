"""Training an ensemble of networks as one module."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ant_nas.common.budget import Budget
from ant_nas.model.modules.experts import Networks
from ant_nas.model.modules.part import evaluating
from ant_nas.teaching.blend.folds import Expert, Folds
from ant_nas.training.batches import Batch, shuffled_positions
from ant_nas.training.loop import train
from ant_nas.training.schedule import Schedule
from ant_nas.training.settings import TrainingSettings

_MAX_WAVED_FEATURES = 256
_STEPS_BETWEEN_CHECKS = 50
_MAX_CHECKS = 20


@dataclass(frozen=True)
class NetworkRecipe:
    members: int
    width: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    frequency: float = 0.0
    """Of the waves, at the start. With 0 there are none."""
    dropout: float = 0.0
    sparsity: float = 0.0
    label_smoothing: float = 0.0


def fit_networks(folds: Folds, recipe: NetworkRecipe, n_steps: int, budget: Budget) -> Expert:
    rows = folds.rows
    sample = rows.x(folds.held.flatten())
    is_binary = ((sample == sample.amin(0)) | (sample == sample.amax(0))).all(0)
    numbers = (~is_binary).nonzero().flatten().tolist()
    options: dict[str, Any] = {
        "members": recipe.members,
        "width": recipe.width,
        "waved": numbers if recipe.frequency and len(numbers) <= _MAX_WAVED_FEATURES else [],
        "frequency": recipe.frequency,
        "dropout": recipe.dropout,
    }
    networks = Networks(sample.shape[1], folds.n_outputs, **options)
    price = recipe.sparsity / math.sqrt(len(rows))

    def loss(batch: Batch, _: float) -> Tensor:
        outputs = networks(batch.inputs).float()
        if folds.classifies:
            targets = batch.targets * (1 - recipe.label_smoothing) + recipe.label_smoothing / folds.n_outputs
            losses = -(outputs.log_softmax(-1) * targets).sum(-1)
        else:
            losses = (outputs - batch.targets).square().mean(-1)
        return (losses * batch.weights).mean() + price * networks.openness()

    def held_outputs() -> Tensor:
        with evaluating(networks):
            return torch.stack([networks(rows.x(folds.held[m]))[m] for m in range(recipe.members)])

    settings = TrainingSettings(
        tune=False,
        optimizer="adam",
        learning_rate=recipe.learning_rate,
        batch_size=recipe.batch_size,
        weight_decay=recipe.weight_decay,
        label_smoothing=recipe.label_smoothing,
        beta2=0.95,
    )
    schedule = Schedule(n_steps, n_checks=min(_MAX_CHECKS, math.ceil(n_steps / _STEPS_BETWEEN_CHECKS)))
    source = _FoldedRows(folds, recipe)
    train(
        networks,
        source,
        loss,
        lambda: folds.tempered_loss(held_outputs()),
        settings,
        schedule,
        budget=budget,
    )
    return Expert("networks", options, networks, held_outputs())


class _FoldedRows:
    """Batches whose weights [M, N] hide each member's fold from it."""

    def __init__(self, folds: Folds, recipe: NetworkRecipe) -> None:
        self._folds = folds
        self._n_members = recipe.members
        self._positions = shuffled_positions(folds.rows, recipe.batch_size)

    def draw(self) -> Batch:
        positions = next(self._positions)
        x = self._folds.rows.x(positions)
        weights = self._folds.may_learn(positions, self._n_members)
        return Batch(x, self._folds.targets(positions), weights)
