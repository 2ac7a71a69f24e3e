"""A tree in plain text."""

from collections.abc import Iterator, Mapping
from typing import Any

from ant_nas.common.errors import count
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.exits import is_exit
from ant_nas.model.modules.backbones import BACKBONE
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.readable import Sum
from ant_nas.model.modules.signals import TEMPORAL
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath
from ant_nas.model.readable import is_readable
from ant_nas.predictor.explaining.rules import exact_rules, leaf_answers
from ant_nas.predictor.storing.serialization import Member
from ant_nas.report.figures import error_text
from ant_nas.report.tree.folding import FoldedTree
from ant_nas.report.tree.listing import listing


def describe_part(part: Part) -> str:
    """Such as "2 conv3-64 + pool", in the paper's notation."""
    options = part.spec.options
    text = part.spec.name
    if text == BACKBONE:
        return _describe_stages(options)
    if isinstance(part.module, Sum):
        return f"of {count(options['count'], 'term')}"
    if "width" in options:
        text += f"{options.get('kernel', '')}-{options['width']}"
    if options.get("layers", 1) != 1:
        text = f"{options['layers']} {text}"
    if not options.get("downsample") or not len(part.in_shape) == len(part.out_shape) == 3:
        return text
    return text + (", stride 2" if part.spec.name == TEMPORAL else " + pool")


def describe_router(branch: Branch) -> str:
    return "exit" if is_exit(branch) else f"router {describe_part(branch.router)}"


def _describe_stages(options: Mapping[str, Any]) -> str:
    """Such as "resnet18 stages 1–2, frozen". The tag of the pretrained weights is left out."""
    first = options["start"] + 1
    last = options["stop"]
    stages = f"stage {first}" if first == last else f"stages {first}–{last or 'end'}"
    return f"{options['model'].partition('.')[0]} {stages}{', frozen' if options['frozen'] else ''}"


def draw_text(member: Member, preprocessing: Preprocessing) -> str:
    tree = member.tree
    if is_readable(tree.root):
        return listing(member, preprocessing)
    rules = exact_rules(tree, preprocessing)
    answers = leaf_answers(tree, preprocessing)
    shares = dict(zip(tree.leaves(), member.shares, strict=True))
    ends = FoldedTree.of(tree).ends

    def lines(node: Node, path: NodePath) -> Iterator[str]:
        for part in node.transformers:
            yield f"{describe_part(part)} → {describe_shape(part.out_shape)}"
        if isinstance(node, Leaf):
            n_params = ends[path].cost["n_params"]
            solver = ", ".join([describe_part(node.solver), *answers.get(path, ())])
            yield f"solver {solver} ({n_params:,} parameters on this path)"
        elif end := ends.get(path):
            yield f"{end.n_leaves:,} leaves (up to {end.cost['n_params']:,} parameters on a path)"
        elif isinstance(node, Branch):
            rule = f", {rules[path].sentence}" if path in rules else ""
            yield describe_router(node) + rule
            for turn, corner, margin in [("L", "├─", "│  "), ("R", "└─", "   ")]:
                share = sum(s for leaf, s in shares.items() if leaf.startswith(path + turn))
                first, *rest = lines(node.child(turn), path + turn)
                yield f"{corner} {path + turn} {share:.0%}: {first}"
                yield from (margin + line for line in rest)

    return "\n".join([f"input {describe_shape(tree.in_shape)}", *lines(tree.root, "")])


def node_error(metric: str, value: float) -> str:
    """An MSE is shown by its root, which is in the target's units."""
    return error_text("rmse", value**0.5) if metric == "mse" else error_text(metric, value)


def describe_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
