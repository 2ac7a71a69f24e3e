"""The one training loop, for candidates and for whole trees."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.model.torch_state import offer_turn
from ant_nas.training.autocast import MixedPrecision
from ant_nas.training.batches import Batch, BatchSource
from ant_nas.training.failures import Diverged
from ant_nas.training.optimizers import make_optimizers
from ant_nas.training.schedule import Schedule
from ant_nas.training.settings import TrainingSettings

Loss = Callable[[Batch, float], Tensor]
"""Takes a batch and the training's progress."""


@dataclass
class TrainingState:
    """How far a training has come. With the module's weights, it is enough to go on from."""

    progress: float = 0.0
    n_steps: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)
    """The step and the NLL of each validation."""
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_nll(self) -> float:
        return min((nll for _, nll in self.curve), default=math.inf)

    @property
    def fresh_nll(self) -> float | None:
        """The validation NLL, if the last step was validated."""
        return self.curve[-1][1] if self.curve and self.curve[-1][0] == self.n_steps else None

    def record(self, module: nn.Module, nll: float) -> None:
        """Add a validation, and keep the module's weights if it is the best."""
        if not math.isfinite(nll):
            raise Diverged
        if nll < self.best_nll:
            self.best_weights = {name: tensor.clone() for name, tensor in module.state_dict().items()}
        self.curve.append((self.n_steps, nll))

    def has_stalled(self, patience: int) -> bool:
        return all(nll > self.best_nll for _, nll in self.curve[-patience:])


def train(
    module: nn.Module,
    source: BatchSource,
    loss: Loss,
    validate: Callable[[], float],
    settings: TrainingSettings,
    schedule: Schedule,
    *,
    budget: Budget = UNLIMITED,
    after_step: Callable[[TrainingState], None] = lambda state: None,
    state: TrainingState | None = None,
) -> TrainingState:
    """Minimise `loss` on the source's batches, and leave `module` as it was at its best validation.

    Progress runs from 0 to 1 with the steps or, if that is faster, with the clock, so the rate has always
    annealed when the `budget` ends. Between validations the host never waits for the device.
    """
    state = state or TrainingState()
    precision = MixedPrecision(module, budget)
    optimizers = make_optimizers(module, settings)
    budget = budget.share(1)
    first_progress = state.progress
    first_step = state.n_steps
    validation_seconds = 0.0
    module.train()
    while state.progress < 1:
        with precision.forward_pass():
            value = loss(source.draw(), state.progress)
        value.backward()
        precision.after_backward_pass()
        for optimizer in optimizers:
            optimizer.step(settings.learning_rate * schedule.rate(state.progress))
        state.n_steps += 1

        n_due_before = schedule.n_checks_due(state.progress)
        elapsed = budget.elapsed
        time_used = elapsed / max(budget.seconds, 1e-9)
        by_clock = first_progress + (1 - first_progress) * time_used
        by_steps = first_progress + (state.n_steps - first_step) / schedule.n_steps
        state.progress = min(1.0, max(by_steps, by_clock))
        is_due = schedule.n_checks_due(state.progress) > n_due_before
        may_skip = budget.is_limited and state.progress < 1 and not schedule.patience
        is_skipped = may_skip and validation_seconds > schedule.validation_share * elapsed
        if is_due and not is_skipped:
            state.record(module, validate())
            validation_seconds += budget.elapsed - elapsed
        after_step(state)
        offer_turn()
        if is_due and schedule.patience and state.has_stalled(schedule.patience):
            state.progress = 1.0
    module.load_state_dict(state.best_weights)
    module.eval()
    return state


def place(module: nn.Module, device: torch.device) -> None:
    """Move a module to the data's device and to its channels-last layout."""
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
