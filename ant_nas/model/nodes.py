"""Leaves and branches. Each owns the edge that leads into it, and is the root of a subtree."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ant_nas.model.costs import Cost
from ant_nas.model.mixture import Inference, Mixture
from ant_nas.model.modules.part import Part
from ant_nas.model.quantisation import Precision

NodePath = str
"""The turns from the root to a node: "" is the root, and "LR" the right child of its left child."""


class Node(nn.Module, ABC):
    edge: nn.Sequential

    def __init__(self, transformers: Sequence[Part]) -> None:
        super().__init__()
        self.edge = nn.Sequential(*transformers)

    @property
    def transformers(self) -> list[Part]:
        return [part for part in self.edge if isinstance(part, Part)]

    @property
    @abstractmethod
    def own_part(self) -> Part:
        """The router or solver."""

    @property
    def own_cost(self) -> Cost:
        """The cost of the edge and of the router or solver."""
        return Cost.total(part.cost for part in [*self.transformers, self.own_part])

    @abstractmethod
    def forward(self, x: Tensor) -> Mixture:
        """Multi-path inference: every module runs on every row."""

    @abstractmethod
    def route(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Single-path inference: each row's leaf [N], counted from the left, and its outputs [N, K]."""

    @abstractmethod
    def walk(self, path: NodePath = "") -> Iterator[tuple[NodePath, "Node"]]:
        """This node and all below it, parents first and left before right."""

    def mixture(self, x: Tensor, inference: Inference) -> Mixture:
        return self(x) if inference == "multi" else Mixture.certain(self.route(x)[1])

    def leaves(self) -> dict[NodePath, "Leaf"]:
        return {path: node for path, node in self.walk() if isinstance(node, Leaf)}

    def path_costs(self) -> dict[NodePath, Cost]:
        """The cost of getting from here through each leaf, routers included."""
        own = {path: node.own_cost for path, node in self.walk()}
        return {leaf: Cost.total(own[leaf[:n]] for n in range(len(leaf) + 1)) for leaf in self.leaves()}

    @property
    def parts(self) -> list[Part]:
        """The transformers, routers and solvers of this node and of all below it."""
        return [part for _, node in self.walk() for part in [*node.transformers, node.own_part]]

    @property
    def precision(self) -> Precision:
        return self.own_part.precision

    def set_precision(self, precision: Precision) -> None:
        if precision != self.precision:
            for part in self.parts:
                part.precision = precision

    def prepend(self, transformers: Sequence[Part]) -> None:
        self.edge = nn.Sequential(*transformers, *self.transformers)


class Leaf(Node):
    solver: Part
    head: nn.Module

    def __init__(self, transformers: Sequence[Part], solver: Part, head: nn.Module) -> None:
        super().__init__(transformers)
        self.solver = solver
        self.head = head

    @property
    def own_part(self) -> Part:
        return self.solver

    @property
    def own_cost(self) -> Cost:
        return super().own_cost + self._head_cost

    @cached_property
    def _head_cost(self) -> Cost:
        device = next((parameter.device for parameter in self.head.parameters()), None)
        return Cost.of(self.head, torch.zeros(1, *self.solver.out_shape, device=device))

    def solve(self, x: Tensor) -> Tensor:
        return self.head(full_precision(self.solver(self.edge(x))))

    def forward(self, x: Tensor) -> Mixture:
        return Mixture.certain(self.solve(x))

    def route(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.new_zeros(x.shape[0], dtype=torch.long), self.solve(x)

    def walk(self, path: NodePath = "") -> Iterator[tuple[NodePath, Node]]:
        yield path, self


class Branch(Node):
    router: Part
    left: Node
    right: Node

    def __init__(self, transformers: Sequence[Part], router: Part, left: Node, right: Node) -> None:
        super().__init__(transformers)
        self.router = router
        self.left = left
        self.right = right

    @property
    def own_part(self) -> Part:
        return self.router

    def child(self, turn: str) -> Node:
        return self.left if turn == "L" else self.right

    def decide(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The features at this node, and the logits [N] of going left. A tie goes left."""
        features = self.edge(x)
        return features, full_precision(self.router(features)).squeeze(1)

    def forward(self, x: Tensor) -> Mixture:
        features, logits = self.decide(x)
        left = self.left(features)
        right = self.right(features)
        logits = logits.unsqueeze(1)
        return Mixture(
            torch.cat([left.log_reach + logsigmoid(logits), right.log_reach + logsigmoid(-logits)], dim=1),
            torch.cat([left.outputs, right.outputs], dim=1),
        )

    def route(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features, logits = self.decide(x)
        goes_left = logits >= 0
        n_left = int(goes_left.sum())
        n_left_leaves = len(self.left.leaves())
        if n_left == len(x):
            return self.left.route(features)
        if n_left == 0:
            leaves, outputs = self.right.route(features)
            return leaves + n_left_leaves, outputs
        order = torch.argsort(~goes_left, stable=True)
        left_leaves, left_outputs = self.left.route(features[order[:n_left]])
        right_leaves, right_outputs = self.right.route(features[order[n_left:]])
        back = torch.argsort(order)
        leaves = torch.cat([left_leaves, right_leaves + n_left_leaves])
        return leaves[back], torch.cat([left_outputs, right_outputs])[back]

    def walk(self, path: NodePath = "") -> Iterator[tuple[NodePath, Node]]:
        yield path, self
        yield from self.left.walk(path + "L")
        yield from self.right.walk(path + "R")


def full_precision(x: Tensor) -> Tensor:
    """Probabilities are never computed in the half precision that autocast gives the modules."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
