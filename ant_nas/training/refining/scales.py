"""Choosing the fixed scales of an int8 tree, from what its layers give on some training rows."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ant_nas.model.lowered.fixed_point import (
    COARSEST,
    FINEST,
    MEAN_HALF,
    Round,
    Scales,
    for_training,
    gives_int8,
    is_to_int8,
)
from ant_nas.model.lowered.operations import Operation, run
from ant_nas.model.modules.part import Part
from ant_nas.model.nodes import NodePath
from ant_nas.model.quantisation import LEVELS
from ant_nas.model.tree import Tree

N_ROWS = 256
"""A scale is only chosen to within a factor of two, for which so many rows are plenty."""
_MAX_VALUES = 2**16
_N_FINER_TRIED = 2
"""Finer steps clip the largest values. After two halvings too many are clipped for that to pay."""
_CLIPPING_WEIGHT = 4.0
"""A value that is clipped costs more than its squared error says, since the large ones decide a class."""
_MAX_GAIN_OF_A_MEAN = 6
"""A mean's steps are at most so many halvings finer than its values', or its sum could overflow."""
_N_ALIKE_SEEN = 8


@torch.no_grad()
def fit_scales(tree: Tree, x: Tensor) -> None:
    """Give every part its scales. They depend on nothing but the weights and the inputs `x`.

    Routers or solvers that are alike share theirs, so that they still run as one kernel.
    """
    first = _Features(x, best_exponent(x) if tree.takes_bytes else None)
    inputs: dict[NodePath, _Features] = {}
    alike: dict[Hashable, list[tuple[Part, _Features]]] = defaultdict(list)
    for path, node in tree.root.walk():
        features = inputs[path[:-1]] if path else first
        for transformer in node.transformers:
            transformer.scales, features = _observe(transformer, features)
        inputs[path] = features
        alike[node.own_part.kind, features.exponent].append((node.own_part, features))
    for group in alike.values():
        seen = [_observe(*each)[0] for each in group[:: math.ceil(len(group) / _N_ALIKE_SEEN)]]
        exponents = tuple(map(max, zip(*(scales.exponents for scales in seen), strict=True)))
        shared = Scales(exponents=exponents, takes_int8=seen[0].takes_int8)
        for part, _ in group:
            part.scales = shared


def best_exponent(x: Tensor) -> int:
    """Weigh the noise of coarse steps against the clipping of fine ones."""
    values = x.detach().float().flatten().nan_to_num(0.0).abs()
    largest = values.max().item()
    covering = math.ceil(math.log2(max(largest / LEVELS, 2.0**FINEST)))
    # An odd stride, since an even one could keep meeting the same channels.
    values = values[:: len(values) // _MAX_VALUES | 1]

    def loss(exponent: int) -> float:
        step = 2.0**exponent
        clipped = (values - LEVELS * step).clamp(min=0).square().mean().item()
        return _CLIPPING_WEIGHT * clipped + (values > 0).float().mean().item() * step**2 / 12

    best = min(range(covering, covering - _N_FINER_TRIED - 1, -1), key=loss)
    return min(max(best, FINEST), COARSEST)


@dataclass(frozen=True)
class _Features:
    values: Tensor
    exponent: int | None
    """It is None for floats."""


@dataclass(frozen=True)
class _Observer(Operation):
    """Stands in for a `Round`, and adds the exponent that it chooses to a list that all share."""

    rounding: Round
    exponents: list[int] = field(default_factory=list)

    def __call__(self, x: Tensor) -> Tensor:
        if not self.rounding.is_given:
            exponent = best_exponent(x)
            if self.rounding.half == MEAN_HALF:
                before = self.exponents[-1]
                exponent = min(max(exponent, before - _MAX_GAIN_OF_A_MEAN), before)
            self.exponents.append(exponent)
        return replace(self.rounding, exponent=self.exponents[-1])(x)


def _observe(part: Part, features: _Features) -> tuple[Scales, _Features]:
    exponents = [] if features.exponent is None else [features.exponent]
    takes_int8 = bool(exponents)
    operations = for_training(part.with_roundings(takes_int8))
    observers = [
        _Observer(each, exponents) if isinstance(each, Round) and is_to_int8(each) else each
        for each in operations
    ]
    with torch.autocast(features.values.device.type, enabled=False):
        values = run(observers, features.values)
    exponent = exponents[-1] if gives_int8(operations, takes_int8) else None
    return Scales(exponents=tuple(exponents), takes_int8=takes_int8), _Features(values, exponent)
