"""Choosing how sure an exit must be."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.model.costs import Cost
from ant_nas.model.exits import exits_of, is_exit, margin_of, set_threshold, tie_routers
from ant_nas.model.likelihoods import Likelihood
from ant_nas.model.modules.part import evaluating
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.tree import Tree
from ant_nas.training.batches import Batch

_THRESHOLDS = torch.linspace(0, 5, 251, dtype=torch.float32, device="cpu").square()
"""In logits. At the first, every input takes the first exit; at the last, next to none takes any."""
_AS_GOOD = 1.02
"""An NLL within this factor of the lowest is not told apart from it."""


@dataclass(frozen=True)
class ExitSweep:
    """What single-path inference gives on some rows, for each threshold."""

    thresholds: Tensor
    nlls: Tensor
    errors: Tensor
    macs: Tensor

    @classmethod
    def of(cls, tree: Tree, rows: Rows) -> Self:
        return cls.of_subtree(tree.root, tree.likelihood, _batches(rows), tree.input_cost)

    @classmethod
    def of_subtree(cls, node: Node, likelihood: Likelihood, batches: Iterable[Batch], spent: Cost) -> Self:
        """`spent` is the cost of the way to the subtree."""
        path_macs = torch.tensor([cost["macs"] for cost in node.path_costs().values()], dtype=torch.float64)
        totals = torch.zeros(3, len(_THRESHOLDS), dtype=torch.float64)
        n_rows = 0
        total_weight = 0.0
        with evaluating(node):
            for batch in batches:
                leaves, outputs = (each.cpu() for each in _route_at_each_threshold(node, batch.inputs))
                outputs = likelihood.widen(outputs, likelihood.spread.cpu())
                y = batch.targets.cpu()
                weights = torch.ones(len(y)) if batch.weights is None else batch.weights.cpu().float()
                is_wrong = likelihood.errors(likelihood.expectation(outputs), y.unsqueeze(1))
                totals[0] -= weights @ likelihood.log_prob(outputs, y).gather(1, leaves)
                totals[1] += weights @ is_wrong.gather(1, leaves)
                totals[2] += path_macs[leaves].sum(0)
                n_rows += len(y)
                total_weight += weights.sum().item()
        nlls, errors = totals[:2] / (total_weight or 1)
        return cls(_THRESHOLDS, nlls, errors, spent["macs"] + totals[2] / max(1, n_rows))

    def best(self, max_macs: float = math.inf) -> float:
        return self.thresholds[self._nlls_within(max_macs).argmin()].item()

    def as_good_as_best(self, max_macs: float = math.inf) -> Tensor:
        """The thresholds within the cap whose NLL is about the lowest, in rising order."""
        nlls = self._nlls_within(max_macs)
        return self.thresholds[~(nlls > _AS_GOOD * nlls.min())]

    def _nlls_within(self, max_macs: float) -> Tensor:
        return self.nlls.masked_fill(self.macs > max(max_macs, self.macs[0].item()), math.inf)


def fit_threshold(tree: Tree, rows: Rows, max_mean_macs: int | None) -> None:
    """Spend the cap unless that does harm. Without a cap, spend no more than does good."""
    if not exits_of(tree.root):
        return
    tie_routers(tree.root)
    thresholds = ExitSweep.of(tree, rows).as_good_as_best(max_mean_macs or math.inf)
    set_threshold(tree.root, thresholds[-1 if max_mean_macs else 0].item())


def keep_within(tree: Tree, rows: Rows, max_mean_macs: int) -> None:
    """Lower the threshold until the cap holds on these rows too. Their labels play no part."""
    if exits := exits_of(tree.root):
        sweep = ExitSweep.of(tree, rows)
        n_allowed = max(1, int((sweep.macs <= max_mean_macs).sum()))
        highest = sweep.thresholds[n_allowed - 1].item()
        set_threshold(tree.root, min(highest, margin_of(exits[0]).threshold.item()))


def _batches(rows: Rows) -> Iterator[Batch]:
    for chunk in rows.chunks():
        yield Batch(rows.x(chunk), rows.y[chunk], None if rows.weights is None else rows.weights[chunk])


def _route_at_each_threshold(node: Node, x: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's leaf for each threshold, [N, T], and the outputs of all the leaves, [N, L, K]."""
    if not isinstance(node, Branch):
        leaves, outputs = node.route(x)
        return leaves.unsqueeze(1).expand(-1, len(_THRESHOLDS)), outputs.unsqueeze(1)
    features, logits = node.decide(x)
    goes_left = (logits >= 0).unsqueeze(1)
    if is_exit(node):
        margins = logits + margin_of(node).threshold
        goes_left = margins.unsqueeze(1) >= _THRESHOLDS.to(x.device)
    left_leaves, left_outputs = _route_at_each_threshold(node.left, features)
    right_leaves, right_outputs = _route_at_each_threshold(node.right, features)
    leaves = torch.where(goes_left, left_leaves, right_leaves + left_outputs.shape[1])
    return leaves, torch.cat([left_outputs, right_outputs], dim=1)
