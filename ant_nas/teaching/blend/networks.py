"""Training an ensemble of networks as one module."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ant_nas.common.budget import Budget
from ant_nas.data.rows import Rows
from ant_nas.model.modules.experts import Networks
from ant_nas.model.modules.part import evaluating
from ant_nas.teaching.blend.folds import Expert, Folds, Recipe, Sample, targets_of
from ant_nas.training.batches import Batch, shuffled_positions
from ant_nas.training.loop import TrainingState, train
from ant_nas.training.schedule import Schedule
from ant_nas.training.settings import TrainingSettings

_MAX_WAVED_FEATURES = 256
_STEPS_BETWEEN_CHECKS = 50
_MAX_CHECKS = 20
_REFIT_STEPS = 0.3
_REFIT_RATE = 0.5
"""A refit takes these shares of the steps and the rate. Nothing is left to stop it, so it stays brief."""


@dataclass(frozen=True)
class NetworkRecipe(Recipe):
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
    steps: int = 1
    """At most so many are taken. The recipe of an expert has the number that was best."""

    def fit(self, folds: Folds, budget: Budget) -> Expert:
        rows = folds.rows
        sample = rows.x(folds.held.flatten())
        is_binary = ((sample == sample.amin(0)) | (sample == sample.amax(0))).all(0)
        numbers = (~is_binary).nonzero().flatten().tolist()
        options: dict[str, Any] = {
            "members": self.members,
            "width": self.width,
            "waved": numbers if self.frequency and len(numbers) <= _MAX_WAVED_FEATURES else [],
            "frequency": self.frequency,
            "dropout": self.dropout,
        }
        networks = Networks(sample.shape[1], folds.n_outputs, **options)

        def held_outputs() -> Tensor:
            with evaluating(networks):
                return torch.stack([networks(rows.x(folds.held[m]))[m] for m in range(self.members)])

        source = _FoldedRows(rows, folds.n_outputs, ~folds.is_hidden[: self.members], self.batch_size)
        schedule = Schedule(self.steps, min(_MAX_CHECKS, math.ceil(self.steps / _STEPS_BETWEEN_CHECKS)))
        state = _train(networks, source, self, schedule, lambda: folds.tempered_loss(held_outputs()), budget)
        best_step, _ = min(state.curve, key=lambda check: check[1])
        return Expert("networks", options, networks, replace(self, steps=best_step), held_outputs())

    def refit(self, expert: Expert, sample: Sample, budget: Budget) -> Expert:
        """Train on briefly, with every member on every row."""
        networks = copy.deepcopy(expert.module)
        assert isinstance(networks, Networks)
        rows = sample.rows
        may_learn = torch.ones(self.members, len(rows), dtype=torch.bool)
        source = _FoldedRows(rows, sample.targets.shape[1], may_learn, self.batch_size)
        gentle = replace(self, learning_rate=_REFIT_RATE * self.learning_rate)
        schedule = Schedule(math.ceil(_REFIT_STEPS * self.steps), n_checks=1)
        state = _train(networks, source, gentle, schedule, lambda: 0.0, budget)
        # A hurried schedule would leave the networks shaken, and not yet settled.
        return replace(expert, module=networks) if 3 * state.n_steps >= schedule.n_steps else expert


def _train(
    networks: Networks,
    source: "_FoldedRows",
    recipe: NetworkRecipe,
    schedule: Schedule,
    validate: Callable[[], float],
    budget: Budget,
) -> TrainingState:
    rows = source.rows
    price = recipe.sparsity / math.sqrt(len(rows))

    def loss(batch: Batch, _: float) -> Tensor:
        outputs = networks(batch.inputs).float()
        if rows.y.is_floating_point():
            losses = (outputs - batch.targets).square().mean(-1)
        else:
            targets = batch.targets * (1 - recipe.label_smoothing) + recipe.label_smoothing / outputs.shape[2]
            losses = -(outputs.log_softmax(-1) * targets).sum(-1)
        return (losses * batch.weights).mean() + price * networks.openness()

    settings = TrainingSettings(
        tune=False,
        optimizer="adam",
        learning_rate=recipe.learning_rate,
        batch_size=recipe.batch_size,
        weight_decay=recipe.weight_decay,
        label_smoothing=recipe.label_smoothing,
        beta2=0.95,
    )
    return train(networks, source, loss, validate, settings, schedule, budget=budget)


class _FoldedRows:
    """Batches whose weights [M, N] hide from each member the rows that it may not learn."""

    def __init__(self, rows: Rows, n_outputs: int, may_learn: Tensor, batch_size: int) -> None:
        self.rows = rows
        self._n_outputs = n_outputs
        self._may_learn = may_learn
        self._positions = shuffled_positions(rows, batch_size)

    def draw(self) -> Batch:
        positions = next(self._positions)
        targets = targets_of(self.rows.y[positions], self._n_outputs)
        return Batch(self.rows.x(positions), targets, self._may_learn[:, positions])
