"""What a teacher consists of: ensembles whose members run side by side, and the solver that blends them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from ant_nas.model.modules.forests import Forest, Trees
from ant_nas.model.modules.registry import Shape, register_solver

TEACHER = "ant_nas.teacher"
"""The solver's name. A plainer one might be that of a user's own module."""


class MemberLinear(nn.Module):
    """A linear layer for each of M members: [M, N, inputs] to [M, N, outputs]."""

    def __init__(self, n_members: int, n_inputs: int, n_outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(n_members, n_inputs, n_outputs) * gain / math.sqrt(n_inputs))
        self.bias = nn.Parameter(torch.zeros(n_members, 1, n_outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Networks(nn.Module):
    """Perceptrons, [N, F] to [M, N, K]. Each has a gate on every feature, and learned waves of some.

    The waves follow the periodic embeddings of Gorishniy et al. (2022), and the gates are RealMLP's.
    """

    N_LAYERS = 3
    N_COSINES = 16
    N_WAVES = 4
    GAIN = 4.0
    """Lets a gate close within a short schedule."""

    waved: Tensor

    def __init__(
        self,
        n_features: int,
        n_outputs: int,
        *,
        members: int,
        width: int,
        waved: Sequence[int],
        frequency: float,
        dropout: float,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.register_buffer("waved", torch.tensor(waved, dtype=torch.long), persistent=False)
        self.gate = nn.Parameter(torch.full((members, 1, n_features), 1 / self.GAIN))
        self.frequency = nn.Parameter(torch.randn(len(waved), 1, self.N_COSINES) * frequency)
        self.phase = nn.Parameter(torch.rand(len(waved), 1, self.N_COSINES) * math.tau)
        self.mix = nn.Parameter(torch.randn(len(waved), self.N_COSINES, members * self.N_WAVES) / 8)
        widths = [n_features + len(waved) * self.N_WAVES, *[width] * self.N_LAYERS]
        self.hidden = nn.ModuleList(MemberLinear(members, *pair) for pair in itertools.pairwise(widths))
        self.output = MemberLinear(members, width, n_outputs, gain=0.1)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.GAIN * self.gate
        features = x * gate
        if len(self.waved):
            cosines = torch.cos(x[:, self.waved].T.unsqueeze(2) * self.frequency + self.phase)
            waves = (cosines @ self.mix).unflatten(2, (-1, self.N_WAVES)).permute(2, 1, 3, 0)
            features = torch.cat([features, (waves * gate[:, :, None, self.waved]).flatten(2)], dim=2)
        for layer in self.hidden:
            features = silu(layer(features))
            if self.training and self.dropout:  # the members share a mask, which costs more than a layer
                is_kept = torch.rand(features.shape[1:], device=x.device) > self.dropout
                features = features * (is_kept / (1 - self.dropout))
        return self.output(features)

    def openness(self) -> Tensor:
        """The sum of a member's gates, on average."""
        return self.GAIN * self.gate.abs().sum() / len(self.gate)


_KINDS: dict[str, type[Networks | Trees | Forest]] = {"networks": Networks, "trees": Trees, "forest": Forest}


class Blend(nn.Module):
    """A weighted mean of the experts' means or, as logits, of their class probabilities."""

    def __init__(self, experts: Sequence[nn.Module], classifies: bool) -> None:
        super().__init__()
        self.experts = nn.ModuleList(experts)
        self.shares = nn.Parameter(torch.full((len(experts), 1, 1), 1 / len(experts)))
        self.classifies = classifies

    def forward(self, x: Tensor) -> Tensor:
        outputs = [expert(x) for expert in self.experts]
        answers = torch.stack([(each.softmax(-1) if self.classifies else each).mean(0) for each in outputs])
        answer = (self.shares * answers).sum(0)
        return answer.clamp(min=1e-8).log() if self.classifies else answer


@register_solver(TEACHER)
def teacher(
    shape: Shape, n_outputs: int, *, experts: Sequence[Mapping[str, Any]], classifies: bool
) -> nn.Module:
    """Each of `experts` has a `kind` and that kind's `options`, and may have the `recipe` that trained it."""
    return Blend(
        [_KINDS[each["kind"]](shape[0], n_outputs, **each["options"]) for each in experts], classifies
    )
