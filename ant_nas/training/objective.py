"""The training loss of a tree, or of a subtree whose surroundings are frozen."""

import torch
from torch import Tensor

from ant_nas.model.likelihoods import Likelihood
from ant_nas.model.nodes import Node
from ant_nas.training.settings import TreeSettings

_WARM_UP = 0.1
"""The share of a schedule during which Gaussian leaves keep their variance fixed."""
_HARDENING = 0.5
"""The share of a schedule over which the loss moves from the mixture's NLL to the leaves' own."""
_LOG_REACH_FLOOR = -30.0
"""Smaller weights would give denormal gradients, which CPUs compute very slowly."""


class Objective:
    """The mixture's NLL, plus what the settings ask for to make the tree work well on a single path.

    Hardening replaces −log Σ π p with Σ π (−log p), under which a router gains nothing from hedging.
    Balancing is the cross-entropy between an even split at every router and the batch's actual one.
    """

    def __init__(
        self, node: Node, likelihood: Likelihood, settings: TreeSettings, *, smoothing: float
    ) -> None:
        self.node, self.likelihood, self.smoothing = node, likelihood, smoothing
        self.hardens = settings.growth_inference == "single"
        self.balance = settings.experimental.balance
        self.even_split = next(node.parameters()).new_tensor([0.5 ** len(path) for path in node.leaves()])

    def __call__(
        self, x: Tensor, y: Tensor, progress: float, surroundings: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """`surroundings` are log π of the subtree and log Σ π p over the leaves outside it, each [N]."""
        log_reach, outputs = self.node(x)
        log_p = self.likelihood.training_log_prob(
            outputs, y, smoothing=self.smoothing, warming_up=progress < _WARM_UP
        )
        if len(self.even_split) == 1 and surroundings is None:
            return -log_p.mean()
        log_mixture = torch.logsumexp(log_reach + log_p, dim=1)
        if surroundings is not None:
            log_mixture = torch.logaddexp(surroundings[1], surroundings[0] + log_mixture)
        loss, reach = -log_mixture.mean(), log_reach.clamp(min=_LOG_REACH_FLOOR).exp()
        if self.hardens:
            loss = torch.lerp(loss, -(reach * log_p).sum(1).mean(), min(1.0, progress / _HARDENING))
        if self.balance:
            loss = loss - self.balance * (self.even_split * reach.mean(0).log()).sum()
        return loss
