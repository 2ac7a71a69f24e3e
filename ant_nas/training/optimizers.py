"""AdamW, and Muon for the transformers' weight matrices.

Neither is a `torch.optim.Optimizer`: making one imports the compiler, which takes seconds in each process.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ant_nas.model.modules.backbones import Stages
from ant_nas.model.modules.experts import MemberLinear
from ant_nas.model.modules.part import Part
from ant_nas.model.packing import Pack
from ant_nas.training.settings import TrainingSettings

_MUON_RATE = 3.0
"""Muon's learning rate, as a multiple of the one in the settings."""
_PRETRAINED_RATE = 0.1
"""The same for a backbone's stages, which must not forget what they know."""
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
    pretrained = {p for m in module.modules() if isinstance(m, Stages) for p in m.parameters()}
    trainable = [p for p in module.parameters() if p.requires_grad and p not in pretrained]
    tuned = [p for p in module.parameters() if p.requires_grad and p in pretrained]
    logits = {m.solvers for m in module.modules() if isinstance(m, Pack) and m.variances is None}
    return [
        AdamW(tuned, 0.0, settings.beta2, _PRETRAINED_RATE),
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
        gradients = {weight: weight.grad for weight in self._velocities if weight.grad is not None}
        if not gradients:
            return
        weights = list(gradients)
        velocities = [self._velocities[weight] for weight in weights]
        torch._foreach_mul_(velocities, self.MOMENTUM)
        torch._foreach_add_(velocities, list(gradients.values()))
        directions = torch._foreach_add(list(gradients.values()), velocities, alpha=self.MOMENTUM)
        stored = [direction.movedim(1, -1) for direction in directions]  # channels last, so nothing is copied
        matrices = _orthogonalise([each.flatten(1) for each in stored])
        steps = [step.reshape(each.shape).movedim(-1, 1) for step, each in zip(matrices, stored, strict=True)]
        torch._foreach_mul_(weights, 1 - rate * self._weight_decay)
        torch._foreach_sub_(weights, steps, alpha=rate)
        for weight in weights:
            weight.grad = None


def _orthogonalise(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Three Newton-Schulz steps push each matrix's singular values towards 1.

    They are taken on the small Gram matrices and applied together, which halves the work for a convolution.
    """
    wide = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    results = {}
    for batch in _batches(wide):
        size = max(len(wide[n]) for n in batch)
        grams = wide[0].new_zeros(len(batch), size, size)
        for gram, n in zip(grams, batch, strict=True):
            gram[: len(wide[n]), : len(wide[n])].addmm_(wide[n], wide[n].T)
        for factor, n in zip(_orthogonalising_factors(grams), batch, strict=True):
            results[n] = factor[: len(wide[n]), : len(wide[n])] @ wide[n]
    return [results[n] if wide[n] is matrix else results[n].T for n, matrix in enumerate(matrices)]


def _batches(matrices: Sequence[Tensor]) -> Iterable[list[int]]:
    """A GPU is bound by its launches, so all go together, padded with zeros. A CPU would pay for those."""
    batches = defaultdict(list)
    for n, matrix in enumerate(matrices):
        batches[len(matrix) if matrix.device.type == "cpu" else 0].append(n)
    return batches.values()


def _orthogonalising_factors(grams: Tensor) -> Tensor:
    squared_norms = grams.diagonal(dim1=1, dim2=2).sum(1).view(-1, 1, 1) + 1e-24
    grams = grams / squared_norms
    step = steps = _newton_schulz(grams)
    for _ in range(2):
        grams = step @ grams @ step
        step = _newton_schulz(grams)
        steps = step @ steps
    return steps * squared_norms.rsqrt()


def _newton_schulz(grams: Tensor) -> Tensor:
    """What one step multiplies each matrix by, with Jordan's coefficients."""
    factors = torch.baddbmm(grams, grams, grams, beta=-4.775, alpha=2.0315)
    factors.diagonal(dim1=1, dim2=2).add_(3.4445)
    return factors
