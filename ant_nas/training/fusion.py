"""Multi-path inference with few operators, for training trees that have many small leaves.

Run node by node, such a tree spends its time in Python. Here all the linear routers that see the same
features are one matrix product, and so are the linear solvers. Such convolutional routers share their
first convolution, since a few channels cost as much as a vector register's worth.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear

from ant_nas.model.lowered.fixed_point import round_last_input, round_last_layer
from ant_nas.model.lowered.operations import Dense
from ant_nas.model.mixture import Mixture
from ant_nas.model.modules.part import Part
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath, full_precision
from ant_nas.model.packing import log_sides, turn_table

_LINEAR = ("linear", "gap")
"""The built-in modules that are a step without parameters and then one linear layer."""


class Fused:
    """Gives what `node(x)` gives, for as long as the subtree keeps its shape."""

    def __init__(self, node: Node) -> None:
        self._node = node
        nodes = dict(node.walk())
        self._edges = {path: node.edge for path, node in nodes.items() if node.transformers or not path}
        routers = {path: node.router for path, node in nodes.items() if isinstance(node, Branch)}
        leaves = {path: node for path, node in nodes.items() if isinstance(node, Leaf)}
        self._routers = self._grouped(routers)
        self._solvers = self._grouped({path: leaf.solver for path, leaf in leaves.items()})
        self._heads = [leaf.head for leaf in leaves.values()]
        solved = [path for _, group in self._solvers for path in group]
        decided = [path for _, group in self._routers for path in group]
        device = next(node.parameters()).device
        self._left_to_right = torch.tensor([solved.index(path) for path in leaves], device=device)
        self._turns = torch.tensor(turn_table(decided, leaves), device=device)

    def __call__(self, x: Tensor) -> Mixture:
        if not self._routers:
            return self._node(x)
        features: dict[NodePath, Tensor] = {}
        for path, edge in self._edges.items():
            features[path] = edge(features[self._source(path[:-1])] if path else x)
        logits, outputs = (
            _joined([_side_by_side(list(group.values()), features[source]) for source, group in groups])
            for groups in (self._routers, self._solvers)
        )
        logits = full_precision(logits).squeeze(2).t()
        outputs = full_precision(outputs)
        log_turns = log_sides(logits).index_select(0, self._turns.flatten())
        log_reach = log_turns.unflatten(0, self._turns.shape).sum(0).t()
        if len(self._solvers) > 1:
            outputs = outputs.index_select(1, self._left_to_right)
        if not isinstance(self._heads[0], nn.Identity):
            outputs = torch.stack([h(o) for h, o in zip(self._heads, outputs.unbind(1), strict=True)], dim=1)
        return Mixture(log_reach, outputs)

    def _source(self, path: NodePath) -> NodePath:
        """The node whose edge makes the features at `path`."""
        return path if path in self._edges else self._source(path[:-1])

    def _grouped(self, parts: dict[NodePath, Part]) -> list[tuple[NodePath, dict[NodePath, Part]]]:
        groups: dict[tuple[NodePath, str], dict[NodePath, Part]] = defaultdict(dict)
        for path, part in parts.items():
            groups[self._source(path), part.spec.model_dump_json()][path] = part
        return [(source, group) for (source, _), group in groups.items()]


def _joined(blocks: list[Tensor]) -> Tensor:
    return torch.cat(blocks, dim=1) if len(blocks) > 1 else blocks[0]


def _side_by_side(parts: Sequence[Part], features: Tensor) -> Tensor:
    """The outputs [N, P, K] of P parts of one kind."""
    is_exact = parts[0].precision == "float32"
    if len(parts) > 1 and is_exact and (parts[0].role, parts[0].spec.name) == ("router", "conv"):
        return _convolved_together([list(part.module.children()) for part in parts], features)
    if parts[0].spec.name not in _LINEAR:
        return torch.stack([part(features) for part in parts], dim=1)
    (before, _), *_ = pairs = [tuple(part.module.children()) for part in parts]
    weight, bias = (torch.cat([getattr(last, name) for _, last in pairs]) for name in ("weight", "bias"))
    layer = Dense(weight=weight, bias=bias)
    features = before(features)
    if not is_exact:
        layer = round_last_layer(layer, parts[0].scales)
        features = round_last_input(features, parts[0].scales)
    return linear(features, layer.weight, layer.bias).unflatten(1, (len(parts), -1))


def _convolved_together(routers: list[list[Any]], features: Tensor) -> Tensor:
    """Each router is a list of layers. Those without parameters keep channels apart, so one call serves."""
    firsts, *later = zip(*routers, strict=True)
    bias = None if firsts[0].bias is None else torch.cat([first.bias for first in firsts])
    x = conv2d(features, torch.cat([first.weight for first in firsts]), bias, padding=firsts[0].padding)
    while not list(later[0][0].parameters()):
        x = later.pop(0)[0](x)
    pieces = x.chunk(len(routers), dim=1)
    for layers in later:
        pieces = tuple(layer(piece) for layer, piece in zip(layers, pieces, strict=True))
    return torch.stack(pieces, dim=1)
