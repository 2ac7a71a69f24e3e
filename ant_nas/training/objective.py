"""The training loss of a tree, or of a subtree whose surroundings are frozen."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ant_nas.model.exits import exits_of
from ant_nas.model.likelihoods import Likelihood
from ant_nas.model.mixture import Mixture
from ant_nas.model.modules.embeddings import Gated
from ant_nas.model.nodes import Node
from ant_nas.model.packing import Pack
from ant_nas.model.tree import Tree
from ant_nas.training.batches import Batch
from ant_nas.training.fusion import Fused
from ant_nas.training.settings import FitSettings

_WARM_UP = 0.1
"""The share of a schedule during which Gaussian leaves keep their variance fixed."""
_HARDENING = 0.5
"""The share of a schedule over which the loss moves from the mixture's NLL to the leaves' own."""
_PACK_BALANCING = 0.1
"""A pack's `balancing` starts at this, and falls to 0 while the loss hardens."""
_N_LIKELIEST = 8
"""A tree that is being hardened learns each row at this many leaves only."""
_LOG_REACH_FLOOR = -30.0
"""Smaller weights would give denormal gradients, which CPUs compute very slowly."""


class Objective:
    """The mixture's NLL, plus what the settings ask for to make the tree work well on a single path.

    Hardening replaces −log Σ π p with Σ π (−log p), under which a router gains nothing from hedging.
    Balancing is the cross-entropy between an even split at every router and the batch's actual one.
    Sparsity is a price on each open gate. As in the lasso, it falls with the square root of `n_rows`.
    """

    def __init__(
        self, node: Node, likelihood: Likelihood, settings: FitSettings, *, smoothing: float, n_rows: int
    ) -> None:
        self.mixture: Callable[[Tensor], Mixture] = node.beam if isinstance(node, Pack) else Fused(node)
        self.pack = node if isinstance(node, Pack) else None
        self.likelihood = likelihood
        self.smoothing = smoothing
        self.sparsity = settings.training.sparsity / math.sqrt(n_rows)
        self.gated = [module for module in node.modules() if isinstance(module, Gated) and self.sparsity]
        self.hardens = settings.growth_inference == "single"
        self.has_exits = bool(exits_of(node))
        self.balance = 0 if self.pack else settings.experimental.balance
        self.even_split = next(node.parameters()).new_tensor([0.5 ** len(path) for path in node.leaves()])

    def __call__(self, batch: Batch, progress: float) -> Tensor:
        if self.pack:
            self.pack.balancing = _PACK_BALANCING * max(0, 1 - progress / _HARDENING)
        loss = self._data_loss(batch, progress)
        return sum((self.sparsity * module.openness() for module in self.gated), loss)

    def _data_loss(self, batch: Batch, progress: float) -> Tensor:
        mixture = self.mixture(batch.inputs)
        log_reach, outputs = mixture
        if self.hardens and log_reach.shape[1] > _N_LIKELIEST:
            log_reach, outputs = _likeliest(log_reach, outputs)
        log_p = self.likelihood.training_log_prob(
            outputs, batch.targets, smoothing=self.smoothing, warming_up=progress < _WARM_UP
        )
        if len(self.even_split) == 1 and batch.surroundings is None:
            return -log_p.mean()
        if self.has_exits:  # each leaf must be able to answer alone
            return -(_reach(log_reach) * log_p).sum(1).mean()
        log_mixture = torch.logsumexp(log_reach + log_p, dim=1)
        if outside := batch.surroundings:
            log_mixture = torch.logaddexp(outside.log_rest, outside.log_reach + log_mixture)
        loss = -log_mixture.mean()
        if self.hardens:
            hard = -(_reach(log_reach) * log_p).sum(1).mean()
            loss = torch.lerp(loss, hard, min(1.0, progress / _HARDENING))
        if self.balance:
            usage = _reach(mixture.log_reach).mean(0)
            loss = loss - self.balance * (self.even_split * usage.log()).sum()
        return loss


@contextmanager
def trainable(subtree: Node, settings: FitSettings) -> Iterator[Node]:
    """The module to train in order to train `subtree`: its pack, or itself."""
    if settings.packs and Pack.suits(subtree):
        pack = Pack(subtree)
        with pack.shared():
            yield pack
    else:
        yield subtree


@contextmanager
def trainable_tree(tree: Tree, settings: FitSettings) -> Iterator[Tree]:
    with trainable(tree.root, settings) as root:
        yield tree.with_root(root)


def _reach(log_reach: Tensor) -> Tensor:
    return log_reach.clamp(min=_LOG_REACH_FLOOR).exp()


def _likeliest(log_reach: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's mixture, cut down to its likeliest leaves."""
    log_reach, leaves = log_reach.topk(_N_LIKELIEST, sorted=False)
    rows = torch.arange(len(leaves), device=leaves.device).unsqueeze(1)
    chosen = outputs.flatten(0, 1).index_select(0, (rows * outputs.shape[1] + leaves).flatten())
    return log_reach.log_softmax(1), chosen.unflatten(0, leaves.shape)
