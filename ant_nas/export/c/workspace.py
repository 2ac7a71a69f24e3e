"""Where a C model keeps its intermediate values: a few buffers on the stack, which its kernels share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ant_nas.model.lowered.operations import Activation, Add, Affine, Keep, Operation, Product, Standardise
from ant_nas.model.lowered.program import Kernel
from ant_nas.model.modules.registry import Shape

FEATURES = "features"
"""Holds the encoded input, then what each transformer gives, and at last a solver's outputs."""
_SPARES = ("first", "second")
_KEPT = "kept"
"""Holds the input of a residual connection, or the sum of a lookup's rows."""
_IN_PLACE = (Activation, Affine, Add, Standardise)
FLOAT_BYTES = 4


@dataclass(frozen=True)
class Placed:
    """An operation, with the buffers that it reads and writes."""

    operation: Operation
    in_shape: Shape
    out_shape: Shape
    source: str
    target: str
    reads_features: bool
    """Whether its input is the step's own."""

    @property
    def n_in(self) -> int:
        return math.prod(self.in_shape)

    @property
    def n_out(self) -> int:
        return math.prod(self.out_shape)


def place(kernel: Kernel) -> list[Placed]:
    """A router must leave the features as they are, for the steps that follow it."""
    writable = _SPARES if kernel.role == "router" else (FEATURES, _SPARES[0])
    placed: list[Placed] = []
    source = FEATURES
    for operation, in_shape, out_shape in zip(
        kernel.operations, kernel.shapes, kernel.shapes[1:], strict=False
    ):
        passes_on = isinstance(operation, Keep) and in_shape == out_shape
        stays = passes_on or (isinstance(operation, _IN_PLACE) and source in writable)
        target = source if stays else next(buffer for buffer in writable if buffer != source)
        placed.append(Placed(operation, in_shape, out_shape, source, target, reads_features=not placed))
        source = target
    return placed


@dataclass(frozen=True)
class Workspace:
    floats: dict[str, int]
    """The length of each buffer that is used."""
    integers: int
    """The length of the buffer for the input of an int8 layer."""
    sums: int
    """The most outputs that a layer sums at once."""

    @classmethod
    def of(cls, kernels: Iterable[Kernel]) -> Self:
        floats = {FEATURES: 0}
        integers = 0
        sums = 0
        for kernel in kernels:
            floats[FEATURES] = max(
                floats[FEATURES], math.prod(kernel.shapes[0]), math.prod(kernel.shapes[-1])
            )
            for each in place(kernel):
                floats[each.target] = max(floats.get(each.target, 0), each.n_out)
                if isinstance(each.operation, Add):
                    floats[_KEPT] = max(floats.get(_KEPT, 0), each.n_in)
                if isinstance(each.operation, Product):
                    sums = max(sums, each.out_shape[0])
                    integers = max(integers, 0 if each.operation.scale is None else each.n_in)
        return cls(floats, integers, sums)

    def n_bytes(self, n_outputs: int) -> int:
        return FLOAT_BYTES * (sum(self.floats.values()) + self.sums + n_outputs) + self.integers
