"""Refusing, before any training, settings with which no tree can grow."""

from ant_nas.common.errors import InputError
from ant_nas.growth.blueprint import Blueprint
from ant_nas.model.costs import MEASURES
from ant_nas.model.exits import cost_without_going_deeper
from ant_nas.model.tree import Tree


def check_feasible(blueprint: Blueprint, origin: Tree | None = None) -> None:
    """Refuse modules that cannot take the data or go below `origin`, and caps that nothing meets."""
    settings = blueprint.settings
    plan = blueprint.plan
    root = origin.root if origin else plan.build(blueprint.root())
    nodes = [root]
    for shape in {leaf.solver.in_shape for leaf in root.leaves().values()}:
        if "split" in settings.growth.actions:
            nodes.append(plan.build(blueprint.balanced(), shape))
        if origin and "deepen" in settings.growth.actions and (transformer := plan.transformer(1, 1)):
            nodes.append(plan.build(plan.leaf(transformer), shape))
    if plan.byte_cap or settings.precision != "float32":
        nodes.append(plan.build(blueprint.chain()))
        for part in (part for node in nodes for part in node.parts):
            part.lowered(settings.precision)
    if origin:
        _check_caps(blueprint, origin)


def _check_caps(blueprint: Blueprint, origin: Tree) -> None:
    settings = blueprint.settings
    for measure, limit in settings.caps.limits.items():
        cost = max(cost[measure] for cost in origin.root.path_costs().values())
        if cost > limit:
            noun = MEASURES[measure].noun
            raise InputError(
                f"grow_from: with these targets, a path of {settings.grow_from} has {cost:,} {noun}, "
                f"which is over the cap of {limit:,}. Raise the cap, or grow a new tree."
            )
    cap = settings.max_mean_macs
    if cap and (least := cost_without_going_deeper(origin.root, "macs")) > cap:
        raise InputError(
            f"grow_from: the model has a path of {least:,} multiply-accumulates with no exit on it, "
            f"which is over --max-mean-macs {cap:,}. Raise the cap, or grow a new tree."
        )
    if (room := blueprint.byte_cap.room(*origin.root.parts)) < 0:
        raise InputError(
            f"grow_from: with these targets, the model is {-room:,} bytes over the cap. "
            "Raise --max-bytes, or grow a new tree."
        )
