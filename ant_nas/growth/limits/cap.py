"""What a cap provides, and what it gets to see."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from ant_nas.model.costs import Cost
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.registry import Shape
from ant_nas.model.nodes import Node, NodePath
from ant_nas.model.quantisation import Precision
from ant_nas.model.tree import Tree
from ant_nas.predictor.signature import Signature


@dataclass(frozen=True)
class Site:
    """The place of a leaf's solver, where a subtree may go."""

    shape: Shape
    spent: Cost
    """The way here has cost this much."""
    transformers: Sequence[Part] = ()
    """These are on the way here."""
    n_routers: int = 0
    others: Sequence[Part] = ()
    """These are all the other parts of the tree, on this path or not."""

    @classmethod
    def at(cls, tree: Tree, path: NodePath) -> Self:
        leaf = tree.node(path)
        transformers = [part for node in [*tree.branches_above(path), leaf] for part in node.transformers]
        others = [part for part in tree.root.parts if part is not leaf.own_part]
        return cls(leaf.own_part.in_shape, tree.cost_before(path), transformers, len(path), others)

    @property
    def n_transformers(self) -> int:
        return len(self.transformers)

    def below(self, part: Part) -> Self:
        """Return the site that follows one more transformer or router."""
        site = replace(self, spent=self.spent + part.cost, others=[*self.others, part])
        if part.role == "router":
            return replace(site, n_routers=self.n_routers + 1)
        return replace(site, shape=part.out_shape, transformers=[*self.transformers, part])


@dataclass(frozen=True)
class Cap(ABC):
    """One bound on a tree."""

    value_type: ClassVar[Any] = int
    """pydantic reads the study's key as this."""
    subject: ClassVar[str] = "path"
    """Messages say that it is this which has too much."""
    is_peak: ClassVar[bool] = False
    """Whether it bounds each module by itself, so that narrowing one makes no room for another."""

    key: str
    limit: int
    precision: Precision
    signature: Signature

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    @property
    @abstractmethod
    def noun(self) -> str:
        """Name what it counts, in the plural."""

    @abstractmethod
    def usage(self, subtree: Node, site: Site) -> int:
        """Count what the tree would need with `subtree` at `site`."""

    def explain(self, subtree: Node, site: Site) -> str:
        """Say why a subtree needs so much, and what else would help. Each sentence starts with a space."""
        return ""

    def share_of(self, cost: Cost) -> float:
        """Return the share of the cap that one more module on a path takes."""
        return 0.0
