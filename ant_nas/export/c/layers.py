"""A kernel's operations, grouped into the loops that a C file runs.

With fixed scales, a product's loop also pools, activates, adds and rounds, so that only its result is stored.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import ClassVar

import numpy as np

from ant_nas.model.lowered import operations as ops
from ant_nas.model.lowered.fixed_point import (
    AVERAGES,
    FINEST,
    KeepRounded,
    Round,
    Tabulated,
    is_max_pool,
    is_to_int8,
)
from ant_nas.model.lowered.operations import Operation, Pair
from ant_nas.model.lowered.program import Kernel
from ant_nas.model.lowered.signals import Excerpt, KeepExcerpt, MeanMax, Relative
from ant_nas.model.lowered.spectra import Spectral
from ant_nas.model.modules.registry import Shape

FLOAT_BYTES = 4
_MAX_SUMS_ON_THE_STACK = 32
_ELEMENTWISE = (ops.Activation, ops.Affine, ops.Add, ops.Standardise, ops.Impute, Relative)


@dataclass(frozen=True)
class Layer(ABC):
    """A map lies row by row, with the channels last."""

    takes_int8: ClassVar[bool] = True

    in_shape: Shape
    out_shape: Shape

    @property
    @abstractmethod
    def kind(self) -> str:
        """Name the macro that writes it."""

    @property
    def gives_int8(self) -> bool:
        return True

    @property
    def n_in(self) -> int:
        return math.prod(self.in_shape)

    @property
    def n_out(self) -> int:
        return math.prod(self.out_shape)

    @property
    def in_bytes(self) -> int:
        return self.n_in * (1 if self.takes_int8 else FLOAT_BYTES)

    @property
    def out_bytes(self) -> int:
        return self.n_out * (1 if self.gives_int8 else FLOAT_BYTES)

    @property
    def lead(self) -> int:
        """Its output may overwrite its input, if it starts so many bytes earlier."""
        return self.out_bytes

    @property
    def scratch_bytes(self) -> int:
        return 0

    @property
    def aside_bytes(self) -> int:
        """It computes so much besides its output, for a later layer to add."""
        return 0

    @property
    def keeps_input(self) -> bool:
        """Tell whether all that it does is to keep its input, for a later layer to add."""
        return False

    @property
    def adds_kept(self) -> bool:
        return False


@dataclass(frozen=True)
class InFloats(Layer):
    takes_int8 = False

    operation: Operation
    reads_features: bool
    """Whether its input is the step's own."""
    n_aside: int = 0

    @property
    def kind(self) -> str:
        return self.operation.kind

    @property
    def gives_int8(self) -> bool:
        return False

    @property
    def lead(self) -> int:
        passes_on = isinstance(self.operation, ops.Keep) and self.in_shape == self.out_shape
        writes_last = isinstance(self.operation, ops.Dense) and self.has_few_sums
        return 0 if passes_on or writes_last or isinstance(self.operation, _ELEMENTWISE) else self.out_bytes

    @property
    def has_few_sums(self) -> bool:
        """Few sums stay in registers. Many would be large on the stack, and so are in the workspace."""
        return self.out_shape[0] <= _MAX_SUMS_ON_THE_STACK

    @property
    def scratch_bytes(self) -> int:
        operation = self.operation
        return (
            FLOAT_BYTES * operation.fft_size if isinstance(operation, Spectral) and operation.n_bands else 0
        )

    @property
    def aside_bytes(self) -> int:
        return FLOAT_BYTES * self.n_aside

    @property
    def keeps_input(self) -> bool:
        return type(self.operation) is ops.Keep

    @property
    def adds_kept(self) -> bool:
        return isinstance(self.operation, ops.Add)


@dataclass(frozen=True)
class ToInt8(Layer):
    kind = "to_int8"
    takes_int8 = False

    exponent: int


@dataclass(frozen=True)
class ToFloats(Layer):
    kind = "to_floats"
    gives_int8 = False

    exponent: int


@dataclass(frozen=True)
class Int8Keep(Layer):
    kind = "keep"
    lead = 0
    keeps_input = True


@dataclass(frozen=True)
class Int8Flatten(Layer):
    kind = "flatten"


@dataclass(frozen=True)
class Int8Excerpt(Layer):
    kind = "excerpt"

    operation: Excerpt


@dataclass(frozen=True)
class Int8KeepExcerpt(Layer):
    """It sets the excerpt aside as floats."""

    kind = "int8_keep_excerpt"
    lead = 0

    excerpt: Excerpt
    exponent: int

    @property
    def aside_bytes(self) -> int:
        return FLOAT_BYTES * math.prod(self.excerpt.shape)


@dataclass(frozen=True)
class Int8Pool(Layer):
    kind = "int8_pool"
    lead = 0

    window: Pair
    stride: Pair
    gain: int | None
    """A mean has steps that are so many halvings finer than its values'. A maximum has None."""
    appends_max: bool
    """Whether the maximum of each channel follows all the means."""

    @property
    def out_map(self) -> Shape:
        return (self.in_shape[0], *_as_map(self.out_shape)[1:])


@dataclass(frozen=True)
class Int8Product(Layer):
    """A dense layer is a convolution of one pixel."""

    BLOCK: ClassVar[int] = 16
    """So many outputs are summed at once, which takes 64 bytes of stack and two of AVX2's registers."""
    QUAD: ClassVar[int] = 4
    """Each output's weights come in groups of so many, which is one word for a Cortex-M."""
    kind = "int8_product"

    product: ops.Product
    pool: Pair = (1, 1)
    pools_last: bool = False
    """Whether the pool follows the activation. For a ReLU alone, the order makes no difference."""
    activation: ops.Activation | Tabulated | None = None
    kept_exponent: int | None = None
    """That of the values which a residual connection adds."""
    adds_input: bool = False
    """Whether those values are its own input."""
    exponent: int | None = None
    """That of its output, which is None for floats."""
    gives_sign: bool = False
    """A router needs no more than that, and so no float."""

    @property
    def gives_int8(self) -> bool:
        return self.exponent is not None or self.gives_sign

    @property
    def adds_kept(self) -> bool:
        return self.kept_exponent is not None

    @property
    def is_fine(self) -> bool:
        """Tell whether its sums are first brought to the finest steps."""
        return isinstance(self.activation, Tabulated) or self.adds_kept

    @property
    def first_exponent(self) -> int | None:
        return FINEST if self.is_fine else self.exponent

    @property
    def is_depthwise(self) -> bool:
        return isinstance(self.product, ops.Depthwise)

    @property
    def in_map(self) -> Shape:
        return (self.n_in, 1, 1) if isinstance(self.product, ops.Dense) else self.in_shape

    @property
    def out_map(self) -> Shape:
        return _as_map(self.out_shape)

    @property
    def window(self) -> Pair:
        *_, height, width = self.product.weight.shape
        return (1, 1) if isinstance(self.product, ops.Dense) else (height, width)

    @property
    def stride(self) -> Pair:
        return getattr(self.product, "stride", (1, 1))

    @property
    def padding(self) -> Pair:
        return getattr(self.product, "padding", (0, 0))

    @property
    def unpooled_width(self) -> int:
        return (self.in_map[2] + 2 * self.padding[1] - self.window[1]) // self.stride[1] + 1

    @property
    def n_quads(self) -> int:
        """Count the groups of inputs that one position sees."""
        return math.ceil(math.prod(self.window) * self.in_map[0] / self.QUAD)

    @property
    def scratch_bytes(self) -> int:
        """What a position sees is copied together, unless it always lies together."""
        return 0 if self.window[0] == 1 and self.padding == (0, 0) else self.QUAD * self.n_quads

    @property
    def lead(self) -> int:
        depth, _, width = self.in_map
        tops, lefts = (
            np.maximum(0, np.arange(length) * self.pool[axis] * self.stride[axis] - self.padding[axis])
            for axis, length in enumerate(self.out_map[1:])
        )
        first_read = depth * (tops[:, None] * width + lefts).ravel()
        still_needed = np.minimum.accumulate(first_read[::-1])[::-1]
        written = np.arange(1, len(first_read) + 1) * (self.out_bytes // len(first_read))
        return int((written - still_needed).max())


def layers_of(kernel: Kernel) -> list[Layer]:
    operations, shapes = kernel.operations, kernel.shapes
    layers: list[Layer] = []
    exponent: int | None = None
    kept_exponent: int | None = None
    position = 0
    while position < len(operations):
        operation, *following = operations[position:]
        shape, out_shape = shapes[position : position + 2]
        if isinstance(operation, Round):
            layers += [] if operation.is_given else [ToInt8(shape, shape, operation.exponent)]
            exponent = operation.exponent
        elif exponent is not None and isinstance(operation, ops.Product):
            tail = _tail_of(following)
            position += len(tail)
            product = _fused(Int8Product(shape, shapes[position + 1], operation), tail, kept_exponent)
            layers.append(_absorbing(layers, product))
            exponent = product.exponent
        elif exponent is not None and isinstance(operation, AVERAGES):
            window, stride = (getattr(operation, name, shape[1:]) for name in ("window", "stride"))
            gain = None
            if not is_max_pool(operation) and isinstance(rounding := following[0], Round):
                gain = exponent - rounding.exponent
                exponent = rounding.exponent
                position += 1
            layers.append(Int8Pool(shape, out_shape, window, stride, gain, isinstance(operation, MeanMax)))  # type: ignore[arg-type]
        elif exponent is not None and isinstance(operation, ops.Flatten):
            layers.append(Int8Flatten(shape, out_shape))
        elif exponent is not None and isinstance(operation, Excerpt):
            layers.append(Int8Excerpt(shape, out_shape, operation))
        elif exponent is not None and isinstance(operation, KeepExcerpt):
            layers.append(Int8KeepExcerpt(shape, shape, operation.excerpt, exponent))
        elif isinstance(operation, KeepRounded):
            layers.append(Int8Keep(shape, shape))
            kept_exponent = exponent
        else:
            layers += [] if exponent is None else [ToFloats(shape, shape, exponent)]
            layers.append(InFloats(shape, out_shape, operation, position == 0, _n_aside(kernel, position)))
            exponent = None
        position += 1
    return _ended(layers, kernel, exponent)


def _tail_of(following: Sequence[Operation]) -> list[Operation]:
    """Return what `with_roundings` put between a product and its rounding, and that rounding."""
    tail = list(takewhile(lambda each: not is_to_int8(each), following))

    def is_fusable(operation: Operation) -> bool:
        if isinstance(operation, ops.Add):
            return any(isinstance(each, Round) for each in tail)
        is_relu = isinstance(operation, ops.Activation) and operation.function == "relu"
        return is_relu or is_max_pool(operation) or isinstance(operation, Round | Tabulated)

    is_rounded = len(tail) < len(following) and all(map(is_fusable, tail))
    return list(following[: len(tail) + 1]) if is_rounded else []


def _fused(layer: Int8Product, tail: Sequence[Operation], kept_exponent: int | None) -> Int8Product:
    for operation in tail:
        match operation:
            case ops.Pool(window=window):
                layer = replace(layer, pool=window, pools_last=layer.is_fine and window != (1, 1))
            case ops.Activation() | Tabulated():
                layer = replace(layer, activation=operation)
            case ops.Add():
                layer = replace(layer, kept_exponent=kept_exponent)
            case Round(exponent) if is_to_int8(operation):
                layer = replace(layer, exponent=exponent)
    return layer


def _absorbing(layers: list[Layer], product: Int8Product) -> Int8Product:
    """Take the last of `layers` away, if the product can do without it."""
    if layers and isinstance(layers[-1], Int8Flatten):  # Its weights are put in the map's order instead.
        return replace(product, in_shape=layers.pop().in_shape)
    if layers and isinstance(layers[-1], Int8Keep) and product.adds_kept:
        layers.pop()
        return replace(product, adds_input=True)
    return product


def _ended(layers: list[Layer], kernel: Kernel, exponent: int | None) -> list[Layer]:
    last = layers[-1] if layers else None
    if kernel.role == "router" and isinstance(last, Int8Product) and exponent is None:
        return [*layers[:-1], replace(last, gives_sign=True)]
    if kernel.role == "solver" and exponent is not None:
        return [*layers, ToFloats(kernel.shapes[-1], kernel.shapes[-1], exponent)]
    return layers


def _n_aside(kernel: Kernel, position: int) -> int:
    """Count the values that an operation computes for the next `Add`."""
    operation = kernel.operations[position]
    if not isinstance(operation, ops.Keep) or type(operation) is ops.Keep:
        return 0
    later = zip(kernel.operations[position:], kernel.shapes[position:], strict=False)
    return next(math.prod(shape) for each, shape in later if isinstance(each, ops.Add))


def _as_map(shape: Shape) -> Shape:
    return shape if len(shape) == 3 else (*shape, 1, 1)
