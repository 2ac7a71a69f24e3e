"""int8 with fixed scales, in which a layer needs nothing but integer sums and shifts.

Every scale is a power of two, as in CMSIS-NN's q7 kernels. So rescaling a sum is one shift, which even a
Cortex-M0+ has, and float32 holds each value exactly: torch, ONNX and C compute the very same numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat, takewhile
from typing import ClassVar, Literal

import torch
from torch import Tensor
from torch.nn import functional

from ant_nas.common.schema import Schema
from ant_nas.model.lowered import operations as ops
from ant_nas.model.lowered.operations import Operation
from ant_nas.model.lowered.signals import Excerpt, KeepExcerpt, MeanMax
from ant_nas.model.quantisation import LEVELS, round_inputs, straight_through

FINEST = -12
COARSEST = 8
"""These bound the exponents, so that any value fits 32 bits when it is counted in the finest steps."""
_FINE_LEVELS = 2**22 - 1
"""float32 can still add a half to so many steps."""
MEAN_HALF = 0.5 + 2**-14
"""A mean often lies just between two steps. The excess outweighs float32's error, so that it rounds up as in
C, and is less than the gap between two means of up to 8,192 values."""
AVERAGES: tuple[type[Operation], ...] = (ops.Mean, ops.Pool, MeanMax)
"""Of int8 values, these make int8 values."""


class Scales(Schema):
    """What training has found out about the ranges in one part."""

    exponents: tuple[int, ...]
    """At each place where the part rounds to 8 bits, one step is 2 to this power."""
    takes_int8: bool
    """Whether its input comes rounded already, at the first exponent."""


@dataclass(frozen=True)
class Round(Operation):
    """Rounds to a whole number of steps, and saturates."""

    exponent: int = 0
    levels: int = LEVELS
    half: float = 0.5
    is_given: bool = False
    """Whether an earlier part has done it, so that C has nothing to do."""

    def __call__(self, x: Tensor) -> Tensor:
        step = 2.0**self.exponent
        x = x.float().clamp(-(self.levels + 1) * step, self.levels * step)
        return straight_through(x, (x.detach() * (1 / step) + self.half).floor() * step)


FINE = Round(FINEST, _FINE_LEVELS)
"""An activation's table and a residual connection work on this, so that their result is rounded only once."""


@dataclass(frozen=True)
class KeepRounded(ops.Keep):
    """The start of a residual connection that stays in integers."""


@dataclass(frozen=True)
class Tabulated(Operation):
    """SiLU or GELU as a ReLU less a dip. The dip is the same on both sides of 0, and is looked up."""

    N_ENTRIES: ClassVar[int] = 256
    SPACING: ClassVar[int] = -5
    """Entries are 2 to this power apart, so they reach 8, where the dip has all but vanished."""
    UNIT: ClassVar[int] = -9
    """SiLU's dip is at most 0.28, which in units of 2 to this power fits a byte."""

    function: Literal["gelu", "silu"]

    def __call__(self, x: Tensor) -> Tensor:
        entries = (x.abs() * 2.0**-self.SPACING + 0.5).floor().clamp(max=self.N_ENTRIES - 1)
        return x.relu() - self.dips(entries) * 2.0**self.UNIT

    def dips(self, entries: Tensor) -> Tensor:
        values = getattr(functional, self.function)(entries * -(2.0**self.SPACING))
        return (0.5 - values * 2.0**-self.UNIT).floor()

    @property
    def table(self) -> Tensor:
        return self.dips(torch.arange(self.N_ENTRIES, dtype=torch.float32, device="cpu"))


def is_to_int8(operation: Operation) -> bool:
    return isinstance(operation, Round) and operation.levels == LEVELS


def is_max_pool(operation: Operation) -> bool:
    return isinstance(operation, ops.Pool) and operation.mode == "max"


def gives_int8(operations: Sequence[Operation], takes_int8: bool) -> bool:
    """Tell whether a transformer's output is rounded. One that only computes features leaves them floats."""
    return takes_int8 or any(isinstance(each, ops.Product) for each in operations)


def with_roundings(
    operations: Sequence[Operation], *, takes_int8: bool, is_transformer: bool
) -> list[Operation]:
    """Put a `Round` wherever values become int8. An operation without an integer kernel stays in floats."""
    ends_in_int8 = is_transformer and gives_int8(operations, takes_int8)
    result: list[Operation] = [Round(is_given=True)] if takes_int8 else []
    is_int8 = takes_int8
    keeps_int8 = False
    rest = _with_norms_folded(operations)
    while rest:
        operation = rest.pop(0)
        if isinstance(operation, ops.Keep):
            keeps_int8 = type(operation) is ops.Keep and _is_integer_branch(rest)
            operation = KeepRounded() if keeps_int8 else operation
        if isinstance(operation, ops.Product | KeepRounded) and not is_int8:
            result.append(Round())
            is_int8 = True
        result.append(operation)
        if isinstance(operation, ops.Product):
            tail = _take_tail(rest, keeps_int8)
            feeds_int8 = isinstance(rest[0], (ops.Product, ops.Flatten, *AVERAGES)) if rest else ends_in_int8
            is_int8 = bool(tail) or feeds_int8
            result += [*tail, Round()] if is_int8 else []
        elif is_max_pool(operation) or isinstance(
            operation, ops.Flatten | KeepRounded | Excerpt | KeepExcerpt
        ):
            continue
        elif is_int8 and isinstance(operation, AVERAGES):
            result.append(Round(half=MEAN_HALF))
        else:
            is_int8 = False
    return [*result, Round()] if ends_in_int8 and not is_int8 else result


def _with_norms_folded(operations: Sequence[Operation]) -> list[Operation]:
    """Fold a batch norm into its product across a max-pool too.

    That changes a channel whose factor is negative. Few are, and the training with the rounding adapts to it.
    """
    folded: list[Operation] = []
    for operation in operations:
        match [*folded[-2:], operation]:
            case [ops.Product() as product, ops.Pool("max"), ops.Affine() as norm]:
                folded[-2] = product.followed_by(norm)
            case _:
                folded.append(operation)
    return folded


def _is_integer_branch(rest: Sequence[Operation]) -> bool:
    """Tell whether all up to the next `Add` is products, each with at most one activation."""
    branch = list(takewhile(lambda each: not isinstance(each, ops.Add), rest))
    follows_product = False
    for operation in branch:
        if not (
            isinstance(operation, ops.Product) or (follows_product and _is_integer_activation(operation))
        ):
            return False
        follows_product = isinstance(operation, ops.Product)
    return bool(branch)


def _is_integer_activation(operation: Operation) -> bool:
    return isinstance(operation, ops.Activation) and operation.function != "tanh"


def _take_tail(rest: list[Operation], keeps_int8: bool) -> list[Operation]:
    """Take from `rest` what a product's kernel does to its sums, before it rounds and stores them."""

    def take_pool() -> list[Operation]:
        pool = rest[0] if rest else None
        is_tiled = isinstance(pool, ops.Pool) and is_max_pool(pool) and pool.window == pool.stride
        return [rest.pop(0)] if is_tiled else []

    early_pool = take_pool()
    steps = [rest.pop(0)] if rest and _is_integer_activation(rest[0]) else []
    if steps and isinstance(steps[0], ops.Activation) and steps[0].function in ("gelu", "silu"):
        steps = [Tabulated(steps[0].function)]
    if keeps_int8 and rest and isinstance(rest[0], ops.Add):
        steps.append(rest.pop(0))
    if any(isinstance(each, Tabulated | ops.Add) for each in steps):
        steps.insert(0, FINE)
    return [*early_pool, *steps] if early_pool else [*steps, *take_pool()]


def at_scales(operations: Sequence[Operation], exponents: Sequence[int] | None) -> list[Operation]:
    """Fill in what `with_roundings` left open, and round the weights. Sizes don't depend on `exponents`."""
    remaining: Iterator[int] = repeat(0) if exponents is None else iter(exponents)
    result: list[Operation] = []
    exponent = 0
    for operation in operations:
        if isinstance(operation, Round) and is_to_int8(operation):
            exponent = next(remaining)
            result.append(replace(operation, exponent=exponent))
        elif isinstance(operation, ops.Product):
            result.append(operation.fixed(exponent))
        else:
            result.append(operation.quantised())
    return result


def for_training(operations: Sequence[Operation]) -> list[Operation]:
    """Leave out the fine rounding and the tables, which take time and matter little beside 8 bits."""
    return [
        ops.Activation(each.function) if isinstance(each, Tabulated) else each
        for each in operations
        if each is not FINE
    ]


def round_last_input(x: Tensor, scales: Scales | None) -> Tensor:
    """Round the input of a linear router or solver, for code that runs many of those as one product."""
    return round_inputs(x) if scales is None else Round(scales.exponents[-1])(x)


def round_last_layer(layer: ops.Dense, scales: Scales | None) -> ops.Dense:
    return layer.quantised() if scales is None else layer.fixed(scales.exponents[-1])
