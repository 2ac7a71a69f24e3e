"""A deep tree of linear routers and solvers as a few tensors, in which routing is an index.

Node by node, such a tree spends its time in Python, and multi-path training spends it on leaves that a row
will never reach. Here a row costs only the paths that it takes.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from ant_nas.model.likelihoods import LeafVariance
from ant_nas.model.lowered.fixed_point import round_last_input, round_last_layer
from ant_nas.model.lowered.operations import Dense
from ant_nas.model.mixture import Mixture
from ant_nas.model.modules.part import Part
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath, full_precision
from ant_nas.model.tree import Tree

_MIN_LEAVES = 8
_N_DETOURS = 2
"""Besides its own path, a row trains those that leave it at this many of its least certain routers."""


class _Descent(NamedTuple):
    """Where rows went, a level at a time. A row that has reached a leaf stays there."""

    nodes: list[Tensor]
    logits: list[Tensor]


class Pack(Node):
    """Gives what a subtree gives. It shares the subtree's edge, and has a copy of its other weights.

    Nodes are numbered with the branches first, and then the leaves from the left. A bias is a last column.
    """

    next_nodes: Tensor
    """The left and the right child of each node, [nodes, 2]. A leaf is its own child."""
    turns: Tensor
    """The sides on the way to each leaf, [depth, L]: 0 for none, then all the left sides, then the right."""
    balancing = 0.0
    """How far `beam` moves each router's bias towards its emptier side. A side without rows has no gradient,
    and would otherwise be lost for good."""

    def __init__(self, subtree: Node) -> None:
        super().__init__(subtree.transformers)
        self._nodes = dict(subtree.walk())
        self._branches = {path: node for path, node in self._nodes.items() if isinstance(node, Branch)}
        self._leaves = {path: node for path, node in self._nodes.items() if isinstance(node, Leaf)}
        self._depth = max(map(len, self._leaves))
        self.routers = nn.Parameter(
            _stacked([branch.router for branch in self._branches.values()]).squeeze(1)
        )
        self.solvers = nn.Parameter(_stacked([leaf.solver for leaf in self._leaves.values()]))
        variances = [head.log_variance.detach() for head in self._variance_heads()]
        self.variances = nn.Parameter(torch.stack(variances)) if variances else None

        numbers = {path: n for n, path in enumerate([*self._branches, *self._leaves])}
        next_nodes = [[numbers.get(path + turn, n) for turn in "LR"] for path, n in numbers.items()]
        turns = turn_table(self._branches, self._leaves)
        for name, table in (("next_nodes", next_nodes), ("turns", turns)):
            self.register_buffer(name, torch.tensor(table, device=self.routers.device), persistent=False)

    @staticmethod
    def suits(subtree: Node) -> bool:
        nodes = [node for _, node in subtree.walk()]
        if isinstance(subtree, Pack) or len(nodes) < 2 * _MIN_LEAVES - 1:
            return False
        has_edges = any(node.transformers for node in nodes[1:])
        return not has_edges and all(node.own_part.spec.name == "linear" for node in nodes)

    @property
    def own_part(self) -> Part:
        return self._nodes[""].own_part

    def walk(self, path: NodePath = "") -> Iterator[tuple[NodePath, Node]]:
        return ((path + below, node) for below, node in self._nodes.items())

    def forward(self, x: Tensor) -> Mixture:
        features = self._features(x)
        logits = self._rounded(self.routers) @ features.T
        sides = log_sides(logits)
        log_reach = torch.stack([sides.index_select(0, level) for level in self.turns]).sum(0).T
        solvers = self._rounded(self.solvers)
        outputs = (features @ solvers.flatten(0, 1).T).unflatten(1, solvers.shape[:2])
        if self.variances is not None:
            outputs = LeafVariance.append(outputs, self.variances)
        return Mixture(log_reach, outputs)

    def route(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self._features(x)
        root = features.new_zeros(features.shape[0], dtype=torch.long)
        routers = self._rounded(self.routers)
        leaves = self._descend(routers, features, root, self._depth).nodes[-1] - len(self._branches)
        return leaves, self._solve(features, leaves)

    def beam(self, x: Tensor) -> Mixture:
        """The mixture of each row's own leaf and its detours' leaves, for training.

        A detour's odds against the row's own path are those of the router at which they part.
        """
        features = self._features(x)
        with torch.no_grad():
            routers = self._rounded(self.routers)
            own = self._descend(routers, features, features.new_zeros(len(x), dtype=torch.long), self._depth)
            nodes = torch.stack(own.nodes, dim=1)
            has_arrived = nodes[:, :-1] >= len(self._branches)
            certainty = torch.stack(own.logits, dim=1).abs().masked_fill(has_arrived, torch.inf)
            self.routers[:, -1] -= self.balancing * self._leaning(nodes)
            levels = certainty.topk(_N_DETOURS, largest=False, sorted=False).indices
            forks = nodes.gather(1, levels).flatten()
            other_sides = self.next_nodes[forks].sum(1) - nodes.gather(1, levels + 1).flatten()
        repeated = features.repeat_interleave(_N_DETOURS, dim=0)
        with torch.no_grad():
            detours = self._descend(routers, repeated, other_sides, self._depth - 1).nodes[-1].view_as(levels)
        log_odds = -self._logits(self._rounded(self.routers), repeated, forks).abs().view_as(levels)
        log_odds = log_odds.masked_fill(has_arrived.gather(1, levels), -torch.inf)
        leaves = torch.cat([nodes[:, -1:], detours], dim=1) - len(self._branches)
        outputs = self._solve(features.repeat_interleave(1 + _N_DETOURS, dim=0), leaves.flatten())
        return Mixture(pad(log_odds, (1, 0)).log_softmax(1), outputs.unflatten(0, leaves.shape))

    @contextmanager
    def shared(self) -> Iterator[None]:
        """While this lasts, the subtree's weights are views of the pack's, so training one trains both."""
        parts = [
            *(node.router for node in self._branches.values()),
            *(n.solver for n in self._leaves.values()),
        ]
        views: dict[Tensor, Tensor] = {}
        for part, stacked in zip(
            parts, [*self.routers.detach().unsqueeze(1), *self.solvers.detach()], strict=True
        ):
            weight, bias = part.parameters()
            views |= {weight: stacked[:, :-1], bias: stacked[:, -1]}
        if self.variances is not None:
            heads = zip(self._variance_heads(), self.variances.detach(), strict=True)
            views |= {head.log_variance: stacked for head, stacked in heads}
        for parameter, view in views.items():
            parameter.data = view
        try:
            yield
        finally:
            for parameter, view in views.items():
                parameter.data = view.clone(memory_format=torch.contiguous_format)

    def _leaning(self, nodes: Tensor) -> Tensor:
        """From −1, for a router that sent all its rows right, to 1. `nodes` are the rows' paths."""
        is_step = (nodes[:, 1:] != nodes[:, :-1]).flatten().to(self.routers.dtype)
        visits = is_step.new_zeros(len(self.next_nodes)).index_add_(0, nodes[:, 1:].flatten(), is_step)
        left, right = visits[self.next_nodes[: len(self._branches)]].unbind(1)
        return (left - right) / (left + right + 1)

    def _variance_heads(self) -> list[LeafVariance]:
        return [leaf.head for leaf in self._leaves.values() if isinstance(leaf.head, LeafVariance)]

    def _features(self, x: Tensor) -> Tensor:
        features = full_precision(self.edge(x)).flatten(1)
        if self.precision != "float32":
            features = round_last_input(features, self.own_part.scales)
        return pad(features, (0, 1), value=1.0)

    def _rounded(self, stacked: Tensor) -> Tensor:
        """The routers or the solvers, at the tree's precision."""
        if self.precision == "float32":
            return stacked
        rows = stacked.flatten(0, -2)
        layer = round_last_layer(Dense(weight=rows[:, :-1], bias=rows[:, -1]), self.own_part.scales)
        return torch.cat([layer.weight, layer.bias.unsqueeze(1)], dim=1).view_as(stacked)

    def _logits(self, routers: Tensor, features: Tensor, nodes: Tensor) -> Tensor:
        """At a leaf the logit is some other node's, and has no effect."""
        return (routers.index_select(0, nodes.clamp(max=len(self._branches) - 1)) * features).sum(1)

    def _descend(self, routers: Tensor, features: Tensor, nodes: Tensor, n_levels: int) -> _Descent:
        descent = _Descent([nodes], [])
        next_nodes = self.next_nodes.flatten()
        for _ in range(n_levels):
            logits = self._logits(routers, features, nodes)
            nodes = next_nodes.index_select(0, 2 * nodes + (logits < 0))
            descent.nodes.append(nodes)
            descent.logits.append(logits)
        return descent

    def _solve(self, features: Tensor, leaves: Tensor) -> Tensor:
        solvers = self._rounded(self.solvers)
        if torch.is_grad_enabled() and solvers.requires_grad:
            outputs = _OwnSolver.apply(features, solvers, leaves)
        else:
            outputs = _product(features, _gathered(solvers, leaves))
        if self.variances is None:
            return outputs
        return LeafVariance.append(outputs, self.variances.index_select(0, leaves))


def packed(tree: Tree) -> Tree:
    """A tree that answers as `tree` now does, and sooner if it can be packed."""
    if not Pack.suits(tree.root):
        return tree
    return tree.with_root(Pack(tree.root)).train(tree.training)


def _gathered(solvers: Tensor, leaves: Tensor) -> Tensor:
    """`solvers[leaves]`, which torch copies three times as fast from a matrix."""
    return solvers.flatten(1).index_select(0, leaves).unflatten(1, solvers.shape[1:])


def _product(features: Tensor, weights: Tensor) -> Tensor:
    """Each row [N, F] by its own matrix [N, K, F]."""
    return full_precision(features.unsqueeze(1) @ weights.mT).squeeze(1)


class _OwnSolver(torch.autograd.Function):
    """`_product` with gathered weights. torch's own backward is twice as slow, for its layouts and copies."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, solvers: Tensor, leaves: Tensor) -> Tensor:
        ctx.gathered = _gathered(solvers, leaves)
        ctx.save_for_backward(features, solvers, leaves)
        return _product(features, ctx.gathered)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        features, solvers, leaves = ctx.saved_tensors
        for_features = _product(gradient, ctx.gathered.mT)
        for_gathered = torch.mul(gradient.unsqueeze(2), features.unsqueeze(1), out=ctx.gathered)
        for_solvers = torch.zeros_like(solvers)
        for_solvers.flatten(1).index_add_(0, leaves, for_gathered.flatten(1))
        return for_features, for_solvers, None


def _stacked(parts: list[Part]) -> Tensor:
    """[parts, outputs, inputs + 1]"""
    weights, biases = zip(*(part.parameters() for part in parts), strict=True)
    return torch.cat([torch.stack(weights), torch.stack(biases).unsqueeze(2)], dim=2).detach()


def log_sides(logits: Tensor) -> Tensor:
    """From logits [B, N], the log-probabilities [1 + 2B, N] of no turn, each left turn and each right one."""
    return pad(logsigmoid(torch.cat([logits, -logits])), (0, 0, 1, 0))


def turn_table(branches: Collection[NodePath], leaves: Iterable[NodePath]) -> list[list[int]]:
    """For each level and each leaf, the row of `log_sides` that its path takes there."""
    sides = ["", *(path + turn for turn in "LR" for path in branches)]
    rows = {side: n for n, side in enumerate(sides)}
    paths = list(leaves)
    levels = range(max(map(len, paths)))
    return [[rows[path[: n + 1]] if n < len(path) else 0 for path in paths] for n in levels]
