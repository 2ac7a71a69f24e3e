"""What a tree says about a batch: a weighted set of its leaves' distributions."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ant_nas.model.likelihoods import Likelihood

Inference = Literal["single", "multi"]
INFERENCE_MODES: tuple[Inference, ...] = ("multi", "single")


class Mixture(NamedTuple):
    log_reach: Tensor
    """log π: the log-probability that each row reaches each leaf, [N, L]."""
    outputs: Tensor
    """The parameters of each leaf's distribution, [N, L, K]."""

    @staticmethod
    def certain(outputs: Tensor) -> "Mixture":
        """The mixture of one leaf for each row, from outputs [N, K]."""
        return Mixture(torch.zeros_like(outputs[:, :1]), outputs.unsqueeze(1))

    @staticmethod
    def average(mixtures: Sequence["Mixture"]) -> "Mixture":
        log_reach = torch.cat([m.log_reach for m in mixtures], dim=1) - math.log(len(mixtures))
        return Mixture(log_reach, torch.cat([m.outputs for m in mixtures], dim=1))

    def log_prob(self, likelihood: Likelihood, y: Tensor) -> Tensor:
        """log Σ π p(y), [N]."""
        return torch.logsumexp(self.log_reach + likelihood.log_prob(self.outputs, y), dim=1)

    def expectation(self, likelihood: Likelihood) -> Tensor:
        """Class probabilities or the targets' means, [N, n_outputs]."""
        return (self.log_reach.exp().unsqueeze(2) * likelihood.expectation(self.outputs)).sum(1)
