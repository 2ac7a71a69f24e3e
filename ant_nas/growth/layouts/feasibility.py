"""Refusing, before any training, settings with which no tree can grow."""

from ant_nas.common.errors import InputError
from ant_nas.growth.layouts.chain import Layout
from ant_nas.model.tree import Tree


def check_feasible(layout: Layout, origin: Tree | None = None) -> None:
    """Refuse modules that cannot take the data or go below `origin`, and caps that nothing meets."""
    settings = layout.settings
    root = origin.root if origin else layout.build(layout.root())
    nodes = [root, layout.build(layout.chain())] if settings.precision != "float32" else [root]
    for shape in {leaf.solver.in_shape for leaf in root.leaves().values()}:
        if "split" in settings.growth.actions:
            nodes.append(layout.build(layout.balanced(), shape))
        if origin and "deepen" in settings.growth.actions and (transformer := layout.trunk.transformer(1, 1)):
            nodes.append(layout.build(layout.leaf(transformer), shape))
    for node in nodes:
        layout.limits.admits(node, layout.top)  # A cap raises if it cannot count a module.
        for part in node.parts if settings.precision != "float32" else ():
            part.lowered(settings.precision)
    if origin and (excess := layout.limits.excess(origin.root, layout.top)):
        raise InputError(
            f"grow_from: with these targets, the {excess.cap.subject} in {settings.grow_from} has {excess}. "
            f"Raise {excess.cap.flag}, or grow a new tree."
        )
