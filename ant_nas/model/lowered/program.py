"""Whole trees in the intermediate form.

Each transformer, router and solver is a step. Steps of one kind and shape are stacked into one kernel, and
each step holds the numbers of those that may follow it. So a program's code is as long as its kernels are
many, however many leaves there are.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.model.lowered.operations import Operation
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.registry import Role, Shape
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.quantisation import Precision
from ant_nas.model.tree import Tree

N_FOLLOWERS = {"transformer": 1, "router": 2, "solver": 0}


@dataclass(frozen=True, eq=False)
class Step:
    part: Part
    followers: tuple["Step", ...]
    """One for a transformer, the left and the right one for a router, and none for a solver."""

    @classmethod
    def first_of(cls, node: Node) -> "Step":
        children = (node.left, node.right) if isinstance(node, Branch) else ()
        step = cls(node.own_part, tuple(map(cls.first_of, children)))
        for transformer in reversed(node.transformers):
            step = cls(transformer, (step,))
        return step


@dataclass(frozen=True)
class Kernel:
    role: Role
    operations: tuple[Operation, ...]
    """Their constants have a first axis, with an entry for each step."""
    shapes: tuple[Shape, ...]
    """Of the input, and of each operation's output."""
    steps: range
    followers: tuple[tuple[int, ...], ...]
    """For each step."""

    @classmethod
    def of(
        cls,
        parts: Sequence[Part],
        precision: Precision,
        first_step: int,
        followers: Sequence[tuple[int, ...]],
    ) -> Self:
        with torch.no_grad():
            lowered = [part.lowered(precision) for part in parts]
        return cls._stacked(parts[0].role, lowered, parts[0].example(), first_step, followers)

    @classmethod
    def as_planned(cls, part: Part, precision: Precision, takes_int8: bool) -> Self:
        """Return a kernel of the size that an untrained part will have."""
        with torch.no_grad():
            lowered = part.as_planned(precision, takes_int8)
        return cls._stacked(part.role, [lowered], part.example(), 0, [(0,) * N_FOLLOWERS[part.role]])

    @classmethod
    def of_front_end(cls, front_end: FrontEnd) -> Self:
        """The front end is one transformer, which comes before the first step of every tree."""
        return cls._stacked("transformer", [front_end.operations], front_end.example(), 0, [()])

    @classmethod
    @torch.no_grad()
    def _stacked(
        cls,
        role: Role,
        lowered: Sequence[Sequence[Operation]],
        example: Tensor,
        first_step: int,
        followers: Sequence[tuple[int, ...]],
    ) -> Self:
        values = [example]
        for operation in lowered[0]:
            values.append(operation(values[-1]))
        return cls(
            role=role,
            operations=tuple(map(Operation.stack, zip(*lowered, strict=True))),
            shapes=tuple(tuple(value.shape[1:]) for value in values),
            steps=range(first_step, first_step + len(lowered)),
            followers=tuple(followers),
        )


@dataclass(frozen=True)
class Program:
    kernels: tuple[Kernel, ...]
    """In the order of their steps' numbers."""
    roots: tuple[int, ...]
    """The first step of each tree."""
    spreads: tuple[float, ...]
    """Each tree's calibration."""
    input_exponents: tuple[int | None, ...]
    """Each tree takes the front end's output rounded to int8 at this scale, or else as floats."""

    @classmethod
    def of(cls, trees: Sequence[Tree]) -> Self:
        """Raises an `InputError` that names a module which cannot be lowered."""
        roots = [Step.first_of(tree.root) for tree in trees]
        steps = list(roots)
        groups: dict[Hashable, list[Step]] = defaultdict(list)
        for step in steps:  # breadth-first, so that the steps which most inputs take lie together
            steps.extend(step.followers)
            groups[step.part.kind, step.part.precision, step.part.scales].append(step)
        numbers = {step: n for n, step in enumerate(step for group in groups.values() for step in group)}
        kernels = [
            Kernel.of(
                [step.part for step in group],
                group[0].part.precision,
                numbers[group[0]],
                [tuple(numbers[follower] for follower in step.followers) for step in group],
            )
            for group in groups.values()
        ]
        exponents = tuple(_input_exponent(root.part) for root in roots)
        spreads = tuple(tree.likelihood.spread.item() for tree in trees)
        return cls(tuple(kernels), tuple(numbers[root] for root in roots), spreads, exponents)


def _input_exponent(part: Part) -> int | None:
    scales = part.scales if part.precision == "int8" else None
    return scales.exponents[0] if scales and scales.takes_int8 else None
