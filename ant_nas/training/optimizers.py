"""AdamW, and Muon for the transformers' weight matrices.

Neither is a `torch.optim.Optimizer`: making one imports the compiler, which takes seconds in each process.
"""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ant_nas.model.modules.experts import MemberLinear
from ant_nas.model.modules.part import Part
from ant_nas.model.packing import Pack
from ant_nas.training.settings import TrainingSettings

_MUON_RATE = 3.0
"""Muon's learning rate, as a multiple of the one in the settings."""
_PACKED_LOGIT_RATE = 3.0
"""The same for the classifiers at a deep tree's leaves, each of which sees a row only now and then."""


class Optimizer(Protocol):
    def step(self, rate: float) -> None:
        """Move the parameters that have a gradient, and clear it."""


def make_optimizers(module: nn.Module, settings: TrainingSettings) -> list[Optimizer]:
    """Optimizers that cover the trainable parameters once. Only weight matrices decay."""
    weights = {m.weight for m in module.modules() if isinstance(m, nn.Linear | nn.Conv2d | MemberLinear)}
    transformers = [m for m in module.modules() if isinstance(m, Part) and m.role == "transformer"]
    inner = {p for part in transformers for p in part.parameters()} if settings.optimizer == "muon" else set()
    trainable = [p for p in module.parameters() if p.requires_grad]
    logits = {m.solvers for m in module.modules() if isinstance(m, Pack) and m.variances is None}
    return [
        AdamW([p for p in trainable if p not in weights and p not in logits], 0.0, settings.beta2),
        AdamW([p for p in trainable if p in logits], 0.0, settings.beta2, _PACKED_LOGIT_RATE),
        AdamW(
            [p for p in trainable if p in weights and p not in inner], settings.weight_decay, settings.beta2
        ),
        Muon([p for p in trainable if p in weights and p in inner], settings.weight_decay),
    ]


class AdamW:
    """The state for torch's fused AdamW."""

    def __init__(
        self, parameters: Sequence[Tensor], weight_decay: float, beta2: float, rate_factor: float = 1.0
    ) -> None:
        self._rate_factor = rate_factor
        self._beta2 = beta2
        self._weight_decay = weight_decay
        self._states = [
            (p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32))
            for p in parameters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        if not (states := [(p.grad, p, *rest) for p, *rest in self._states if p.grad is not None]):
            return
        gradients, parameters, means, squares, counts = map(list, zip(*states, strict=True))
        adamw(
            parameters,
            gradients,
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=self._beta2,
            lr=rate * self._rate_factor,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None


class Muon:
    """Nesterov momentum whose step is made nearly orthogonal (Jordan et al., 2024).

    `torch.optim.Muon` takes no convolutions, and works in bfloat16, which most CPUs only emulate.
    """

    MOMENTUM = 0.85

    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._velocities = {weight: torch.zeros_like(weight) for weight in matrices}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        rate *= _MUON_RATE
        for weight, velocity in self._velocities.items():
            if weight.grad is None:
                continue
            torch.add(weight.grad, velocity, alpha=self.MOMENTUM, out=velocity)
            direction = _orthogonalise(weight.grad.add(velocity, alpha=self.MOMENTUM).flatten(1))
            weight.mul_(1 - rate * self._weight_decay).sub_(direction.reshape(weight.shape), alpha=rate)
            weight.grad = None


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Three Newton-Schulz steps push the singular values towards 1.

    They are taken on the small Gram matrix and applied together, which halves the work for a convolution.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    gram = x @ x.T
    step = steps = _newton_schulz(gram)
    for _ in range(2):
        gram = step @ gram @ step
        step = _newton_schulz(gram)
        steps = step @ steps
    return steps @ x


def _newton_schulz(gram: Tensor) -> Tensor:
    """What one step multiplies a matrix by, with Jordan's coefficients."""
    factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    factor.diagonal().add_(3.4445)
    return factor
