"""A tree's structure as one choice for each of its nodes, counted breadth-first."""

from collections.abc import Mapping
from dataclasses import dataclass

from ant_nas.growth.layouts.chain import Layout
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import NodePath


@dataclass(frozen=True)
class NodeChoices:
    """A choice such as "2+router" gives the transformers on the edge into a node, and what follows them.

    Numbering the nodes that a tree has, not those that it could have, takes 2 × `max_leaves` - 1 choices at
    any depth. Those past a tree's last node have no effect.
    """

    layout: Layout

    def choices(self) -> dict[str, list[str]]:
        growth = self.layout.settings.growth
        n_leaves = min(growth.max_leaves, 2**growth.max_depth) if "split" in growth.actions else 1
        options = [
            f"{n}+{end}"
            for end in (["solver", "router"] if n_leaves > 1 else ["solver"])
            for n in range(growth.max_transformers + 1)
        ]
        return {_label(n): options for n in range(2 * n_leaves - 1)}

    def encode(self, root: Architecture) -> dict[str, str]:
        """A tree that was begun under other limits may not fit. What does not is shown as a bare solver."""
        choices = self.choices()
        sample = dict.fromkeys(choices, "0+solver")
        nodes = [root]
        for n, node in enumerate(nodes):
            choice = f"{len(node.edge)}+{'router' if node.router else 'solver'}"
            if choice in choices.get(_label(n), ()):
                sample[_label(n)] = choice
            nodes.extend(filter(None, (node.left, node.right)))
        return sample

    def decode(self, sample: Mapping[str, str]) -> Architecture:
        """What the limits and caps do not allow is left out, so each sample is within growth's reach."""
        layout = self.layout
        growth = layout.settings.growth
        modules = layout.settings.modules
        edges: dict[NodePath, tuple[Spec, ...]] = {}
        nodes = [("", layout.top)]
        for n, (path, site) in enumerate(nodes):
            wanted, end = sample[_label(n)].split("+")
            edges[path] = ()
            for _ in range(max(int(wanted) if "deepen" in growth.actions else 0, int(not path))):
                if (deepening := layout.deepening(site)) is None:
                    break
                edges[path] += deepening.edge
                site = site.below(*layout.build(deepening, site.shape).transformers)
            has_room = len(path) < growth.max_depth and len(nodes) + 2 <= len(sample)
            if end == "router" and has_room and (split := layout.split(site)):
                site = site.below(layout.build(split, site.shape).own_part)
                nodes.extend((path + turn, site) for turn in "LR")

        def subtree(path: NodePath) -> Architecture:
            if path + "L" not in edges:
                return Architecture(edge=edges[path], solver=modules.solver)
            left, right = (subtree(path + turn) for turn in "LR")
            return Architecture(edge=edges[path], router=modules.router, left=left, right=right)

        return subtree("")


def _label(n: int) -> str:
    return f"node{n:02}"
