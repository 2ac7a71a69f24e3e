"""An Adaptive Neural Tree."""

from collections.abc import Sequence

from torch import Tensor, nn

from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.costs.measure import Measure
from ant_nas.model.likelihoods import Likelihood
from ant_nas.model.mixture import Inference, Mixture
from ant_nas.model.modules.registry import Shape
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath


class Tree(nn.Module):
    """A root node and the likelihood that gives its leaves' outputs their meaning."""

    in_shape: Shape
    root: Node
    likelihood: Likelihood
    input_cost = Cost()
    """What the front end has spent on an input before the root sees it."""
    takes_bytes = False
    """Whether the inputs were bytes before the front end, so that an int8 tree may round them at once."""

    def __init__(self, in_shape: Shape, root: Node, likelihood: Likelihood) -> None:
        super().__init__()
        self.in_shape = in_shape
        self.root = root
        self.likelihood = likelihood

    def with_root(self, root: Node) -> "Tree":
        """Return a tree that shares all else with this one."""
        tree = Tree(self.in_shape, root, self.likelihood)
        tree.input_cost = self.input_cost
        tree.takes_bytes = self.takes_bytes
        return tree

    def forward(self, x: Tensor, inference: Inference = "multi") -> Mixture:
        """The calibrated mixture for normalised inputs [N, *in_shape]."""
        log_reach, outputs = self.root.mixture(x, inference)
        return Mixture(log_reach, self.likelihood.widen(outputs, self.likelihood.spread))

    def leaves(self) -> dict[NodePath, Leaf]:
        return self.root.leaves()

    @property
    def depth(self) -> int:
        """The most routers on a path."""
        return max(map(len, self.leaves()))

    def branches_above(self, path: NodePath) -> list[Branch]:
        """The branches that lead to a node, from the root down."""
        branches = []
        node = self.root
        for turn in path:
            assert isinstance(node, Branch), f"{path!r} leads past a leaf"
            branches.append(node)
            node = node.child(turn)
        return branches

    def node(self, path: NodePath) -> Node:
        return self.branches_above(path)[-1].child(path[-1]) if path else self.root

    def features(self, path: NodePath, x: Tensor) -> Tensor:
        """What the router or solver at `path` sees. Only the transformers on the way run."""
        for node in [*self.branches_above(path), self.node(path)]:
            x = node.edge(x)
        return x

    def cost_before(self, path: NodePath) -> Cost:
        """The cost of the way to the router or solver at `path`."""
        above = Cost.total(branch.own_cost for branch in self.branches_above(path))
        return self.input_cost + above + Cost.total(part.cost for part in self.node(path).transformers)

    def graft(self, path: NodePath, subtree: Node) -> None:
        """Replace all that follows the edge into `path`; the subtree's own edge continues that edge."""
        subtree.prepend(self.node(path).transformers)
        if path:
            setattr(self.branches_above(path)[-1], "left" if path[-1] == "L" else "right", subtree)
        else:
            self.root = subtree

    def cut(self, path: NodePath) -> None:
        """Remove a subtree and the router above it. Its sibling takes their place."""
        self.graft(path[:-1], self.node(path[:-1] + ("R" if path[-1] == "L" else "L")))

    @property
    def measures(self) -> dict[str, Measure]:
        """Return those that describe this tree."""
        return {name: measure for name, measure in MEASURES.items() if measure.describes(self)}

    def costs(self, shares: Sequence[float]) -> dict[str, dict[str, float]]:
        """Each measure for the whole tree, the mean path and the costliest one.

        The mean is weighted by `shares`, the share of the inputs that ends at each leaf.
        """
        whole = self.input_cost + Cost.total(node.own_cost for _, node in self.root.walk())
        paths = [self.input_cost + cost for cost in self.root.path_costs().values()]
        return {
            name: {
                "multi": whole[name] + measure.off_path(self.root),
                "single": sum(s * cost[name] for s, cost in zip(shares, paths, strict=True)),
                "max_path": max(cost[name] for cost in paths),
            }
            for name, measure in self.measures.items()
        }
