"""Where a C model keeps its intermediate values: in one array, which all its steps share.

A step finds its input at the start of the array, and leaves its output there. So a tree needs as much as its
costliest step, however many leaves it has.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ant_nas.export.c.layers import FLOAT_BYTES, InFloats, Layer, layers_of
from ant_nas.model.lowered.fixed_point import Round
from ant_nas.model.lowered.operations import Product
from ant_nas.model.lowered.program import Kernel

_ROUNDING_STATE_BYTES = 8
"""Without fixed scales, the workspace also holds the last input's scale, and whether that is still good."""


@dataclass(frozen=True)
class Placed:
    """A layer, with the offsets in bytes at which it reads and writes."""

    layer: Layer
    found: int
    """The input lies here, and is first moved to `source` if that differs."""
    source: int
    target: int
    scratch: int = 0
    kept: int = 0

    @property
    def stop(self) -> int:
        layer = self.layer
        ends = [self.source + layer.in_bytes, self.target + layer.out_bytes]
        return aligned(max(*ends, self.scratch + layer.scratch_bytes))


def place(kernel: Kernel) -> list[Placed]:
    """Give each layer no more than what is alive while it runs.

    What must outlive a layer is at the bottom: a router's input, which the next step reads again, and then
    what a residual connection has kept. The layer has the room from that `floor` up.
    """
    bottom = floor = aligned(_in_bytes(kernel)) if kernel.role == "router" else 0
    found = kept = 0
    placed = []
    for layer in layers_of(kernel):
        if layer.keeps_input:
            kept = min(found, floor)
            each = Placed(layer, found, kept, kept)
            floor = max(floor, aligned(kept + layer.in_bytes))
        else:
            if layer.aside_bytes:
                kept = floor
                floor += layer.aside_bytes
            each = _placed_above(floor, layer, found, is_held=found < floor - layer.aside_bytes)
        placed.append(replace(each, kept=each.source if getattr(layer, "adds_input", False) else kept))
        found = each.target
        floor = bottom if layer.adds_kept else floor
    return placed


def _placed_above(floor: int, layer: Layer, found: int, *, is_held: bool) -> Placed:
    n_in, n_out, lead = map(aligned, (layer.in_bytes, layer.out_bytes, layer.lead))
    if is_held:
        return Placed(layer, found, found, floor, floor + n_out)
    if not lead:
        return Placed(layer, found, max(found, floor), max(found, floor))
    if found >= floor + n_out + layer.scratch_bytes:
        return Placed(layer, found, found, floor, floor + n_out)
    if lead < n_out:
        return Placed(layer, found, floor + lead, floor, floor + max(lead + n_in, n_out))
    return Placed(layer, found, floor, floor + n_in, floor + n_in + n_out)


def aligned(n_bytes: int) -> int:
    return FLOAT_BYTES * math.ceil(n_bytes / FLOAT_BYTES)


def _in_bytes(kernel: Kernel) -> int:
    first = kernel.operations[0] if kernel.operations else None
    return math.prod(kernel.shapes[0]) * (1 if isinstance(first, Round) and first.is_given else FLOAT_BYTES)


@dataclass(frozen=True)
class Workspace:
    features: int
    """The length of the array, in floats."""
    integers: int = 0
    sums: int = 0
    """Without fixed scales, an int8 layer has arrays of these lengths for its rounded input and its sums."""

    @classmethod
    def of(cls, kernels: Iterable[Kernel]) -> Self:
        n_bytes = integers = sums = 0
        for kernel in kernels:
            placed = place(kernel)
            n_bytes = max(n_bytes, aligned(_in_bytes(kernel)), *(each.stop for each in placed))
            for layer in (each.layer for each in placed):
                operation = layer.operation if isinstance(layer, InFloats) else None
                if isinstance(operation, Product) and operation.rounds_input:
                    integers = max(integers, aligned(layer.n_in))
                    sums = max(sums, layer.out_shape[0])
        return cls(n_bytes // FLOAT_BYTES, integers, sums)

    def n_bytes(self, n_outputs: int) -> int:
        rounding = self.integers + FLOAT_BYTES * self.sums + _ROUNDING_STATE_BYTES if self.integers else 0
        return FLOAT_BYTES * (self.features + n_outputs) + rounding
