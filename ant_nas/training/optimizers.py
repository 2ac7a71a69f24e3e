"""AdamW, and Muon for the transformers' weight matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ant_nas.model.part import Part
from ant_nas.training.settings import TrainingSettings

_MUON_RATE = 3.0
"""Muon's learning rate, as a multiple of the one in the settings."""


def make_optimizers(module: nn.Module, settings: TrainingSettings) -> list[torch.optim.Optimizer]:
    """Optimizers that cover the trainable parameters once. Only weight matrices decay."""
    weights = {m.weight: m for m in module.modules() if isinstance(m, nn.Linear | nn.Conv2d)}
    transformers = [m for m in module.modules() if isinstance(m, Part) and m.role == "transformer"]
    inner = {p for part in transformers for p in part.parameters()} if settings.optimizer == "muon" else set()
    trainable = [p for p in module.parameters() if p.requires_grad]
    groups = [
        {
            "params": [p for p in trainable if p in weights and p not in inner],
            "weight_decay": settings.weight_decay,
        },
        {"params": [p for p in trainable if p not in weights], "weight_decay": 0.0},
    ]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, settings.learning_rate, fused=True)]
    if matrices := [p for p in trainable if p in weights and p in inner]:
        optimizers.append(Muon(matrices, _MUON_RATE * settings.learning_rate, settings.weight_decay))
    return optimizers


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step is made nearly orthogonal (Jordan et al., 2024).

    `torch.optim.Muon` takes no convolutions, and works in bfloat16, which most CPUs only emulate.
    """

    MOMENTUM = 0.85

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].mul_(self.MOMENTUM).add_(weight.grad)
                direction = _orthogonalise(weight.grad.add(velocity, alpha=self.MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.reshape(weight.shape), alpha=group["lr"])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Three Newton-Schulz steps, with Jordan's coefficients, push the singular values towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
