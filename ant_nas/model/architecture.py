"""A tree's structure as plain data, and back."""

from typing import Any, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator
from torch import Tensor, nn

from ant_nas.common.schema import Schema
from ant_nas.model.likelihoods import Likelihood
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.registry import Shape
from ant_nas.model.modules.routers import MARGIN
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath


class Architecture(Schema):
    """One node: an edge, then either a solver or a router with two children."""

    edge: tuple[Spec, ...] = ()
    solver: Spec | None = None
    router: Spec | None = None
    left: "Architecture | None" = None
    right: "Architecture | None" = None

    @model_validator(mode="after")
    def _leaf_or_branch(self) -> Self:
        n_given = sum(part is not None for part in (self.router, self.left, self.right))
        if n_given != (3 if self.solver is None else 0):
            raise ValueError("a node has either a solver, or a router with left and right.")
        return self

    @model_serializer(mode="wrap")
    def _without_absent_parts(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """`exclude_none` would also drop a module's option whose value is None."""
        return {key: value for key, value in serialize(self).items() if value is not None}

    @classmethod
    def of(cls, node: Node) -> Self:
        edge = tuple(part.spec for part in node.transformers)
        if isinstance(node, Branch):
            return cls(edge=edge, router=node.router.spec, left=cls.of(node.left), right=cls.of(node.right))
        assert isinstance(node, Leaf)
        return cls(edge=edge, solver=node.solver.spec)

    @property
    def depth(self) -> int:
        """The most routers on a path."""
        return 1 + max(self.left.depth, self.right.depth) if self.left and self.right else 0

    def edge_lengths(self, path: NodePath = "") -> dict[NodePath, int]:
        """The number of transformers on the edge into each node, parents first."""
        lengths = {path: len(self.edge)}
        if self.left and self.right:
            lengths |= self.left.edge_lengths(path + "L") | self.right.edge_lengths(path + "R")
        return lengths

    def grafted(self, path: NodePath, subtree: "Architecture") -> "Architecture":
        """The architecture that `Tree.graft` would leave."""
        if not path:
            return subtree.model_copy(update={"edge": (*self.edge, *subtree.edge)})
        side = "left" if path[0] == "L" else "right"
        return self.model_copy(update={side: getattr(self, side).grafted(path[1:], subtree)})

    def build(self, shape: Shape, likelihood: Likelihood) -> Node:
        """A freshly initialised subtree for inputs of `shape`."""
        edge = []
        for spec in self.edge:
            edge.append(Part("transformer", spec, shape))
            shape = edge[-1].out_shape
        if self.solver:
            return Leaf(edge, Part("solver", self.solver, shape, likelihood.n_outputs), likelihood.head())
        assert self.router and self.left and self.right  # noqa: PT018
        is_exit = self.router.name == MARGIN  # it follows the classes, of which `grow_from` may add some
        spec = self.router.with_options(n_classes=likelihood.n_outputs) if is_exit else self.router
        router = Part("router", spec, shape)
        return Branch(edge, router, self.left.build(shape, likelihood), self.right.build(shape, likelihood))


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    """A copy of a module's state that safetensors can store."""
    return {name: t.detach().to("cpu", copy=True).contiguous() for name, t in module.state_dict().items()}
