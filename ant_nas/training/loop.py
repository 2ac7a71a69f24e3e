"""The one training loop, for candidates and for whole trees."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ant_nas.training.budget import Schedule
from ant_nas.training.failures import Diverged
from ant_nas.training.optimizers import make_optimizers
from ant_nas.training.settings import TrainingSettings


@dataclass
class Fit:
    """How far a training has come. With the module's weights, it is enough to go on from."""

    progress: float = 0.0
    n_steps: int = 0
    curve: list[tuple[int, float]] = field(default_factory=list)
    """The step and the validation NLL of each check."""
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best_nll(self) -> float:
        return min((nll for _, nll in self.curve), default=math.inf)


class Watcher:
    """Told about a training as it runs. To stop it, raise."""

    def on_step(self, fit: Fit) -> None:
        pass

    def on_check(self, fit: Fit) -> None:
        pass


def train(
    module: nn.Module,
    loss: Callable[[float], Tensor],
    validate: Callable[[], float],
    settings: TrainingSettings,
    schedule: Schedule,
    *,
    deadline: float = math.inf,
    watcher: Watcher | None = None,
    fit: Fit | None = None,
) -> Fit:
    """Minimise `loss(progress)`, which draws its own batch, and leave `module` at its best check.

    Progress runs from 0 to 1 with the steps or, if that is faster, with the clock, so the rate has always
    annealed by the `deadline`. Between checks the host never waits for the device.
    """
    fit, watcher = fit or Fit(), watcher or Watcher()
    device = next(module.parameters()).device
    optimizers = make_optimizers(module, settings)
    started, first_progress, first_step = time.time(), fit.progress, fit.n_steps
    module.train()
    while fit.progress < 1:
        with _mixed_precision(device):
            value = loss(fit.progress)
        value.backward()
        for optimizer in optimizers:
            optimizer.step(settings.learning_rate * schedule.rate(fit.progress))

        fit.n_steps += 1
        checks_done = _n_checks_due(fit.progress, schedule)
        by_steps = first_progress + (fit.n_steps - first_step) / schedule.n_steps
        by_clock = first_progress + (1 - first_progress) * (time.time() - started) / max(
            deadline - started, 1e-9
        )
        fit.progress = min(1.0, max(by_steps, by_clock))
        if _n_checks_due(fit.progress, schedule) > checks_done:
            record_check(fit, module, validate())
            watcher.on_check(fit)
            if schedule.patience and all(nll > fit.best_nll for _, nll in fit.curve[-schedule.patience :]):
                fit.progress = 1.0
        watcher.on_step(fit)
    module.load_state_dict(fit.best_weights)
    module.eval()
    return fit


def record_check(fit: Fit, module: nn.Module, nll: float) -> None:
    if not math.isfinite(nll):
        raise Diverged
    if nll < fit.best_nll:
        fit.best_weights = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    fit.curve.append((fit.n_steps, nll))


def _n_checks_due(progress: float, schedule: Schedule) -> int:
    return (
        schedule.n_checks
        if progress >= 1
        else min(schedule.n_checks - 1, int(progress * schedule.n_checks + 1e-9))
    )


def batches(n_rows: int, batch_size: int, device: torch.device) -> Iterator[Tensor]:
    """Endless shuffled batches of positions, all of one size: batch norm cannot use a short last one."""
    size = min(batch_size, n_rows)
    while True:
        order = torch.randperm(n_rows, device=device)
        yield from order[: n_rows - n_rows % size].split(size) if size > 1 else [order.repeat(2)]


def place(module: nn.Module, device: torch.device) -> None:
    """Move a module to the data's device and to its channels-last layout."""
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()
