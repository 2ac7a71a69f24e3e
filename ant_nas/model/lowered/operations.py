"""The operations that modules are lowered to. Each runs in torch, which defines what an export must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Literal, Self

import torch
from torch import Tensor
from torch.nn import functional

from ant_nas.model.quantisation import (
    power_of_two_scales,
    round_bias,
    round_inputs,
    round_weight,
    straight_through,
    weight_scales,
)
from ant_nas.model.terms import Form

Pair = tuple[int, int]


@dataclass(frozen=True)
class Operation(ABC):
    """Its fields that are tensors are its constants. Inputs are vectors [N, F] or maps [N, C, H, W]."""

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor: ...

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def constants(self) -> dict[str, Tensor]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: tensor.to(device) for name, tensor in self.constants.items()})

    def quantised(self) -> Self:
        """Most operations have few constants and little arithmetic, and stay in float32."""
        return self

    @staticmethod
    def stack(alike: Sequence["Operation"]) -> "Operation":
        """One operation whose constants have a first axis, with an entry for each of `alike`."""
        constants = [each.constants for each in alike]
        stacked = {name: torch.stack([each[name].detach() for each in constants]) for name in constants[0]}
        return replace(alike[0], **stacked)


class Lowerable(ABC):
    """A built-in layer that is not one of torch's."""

    @abstractmethod
    def lowered(self) -> Operation:
        """What it computes in evaluation mode."""


@dataclass(frozen=True, kw_only=True)
class Product(Operation):
    """A layer of weights [outputs, inputs, ...]."""

    MAX_BIAS: ClassVar[int] = 2**22
    """In steps of the sum. With a larger one, float32 would no longer hold the sum exactly."""

    weight: Tensor
    bias: Tensor
    scale: Tensor | None = None
    """In int8, the value of one step of each output's weights."""
    input_exponent: int | None = None
    """With fixed scales, its input comes rounded to steps of 2 to this power."""

    @abstractmethod
    def _apply(self, x: Tensor) -> Tensor: ...

    def __call__(self, x: Tensor) -> Tensor:
        return self._apply(round_inputs(x) if self.rounds_input else x)

    @property
    def rounds_input(self) -> bool:
        return self.scale is not None and self.input_exponent is None

    def fixed(self, input_exponent: int) -> Self:
        """Round the weights, and the bias to steps of the sum."""
        step = 2.0**input_exponent
        scale = power_of_two_scales(self.weight, least=self.bias.detach().abs() / (step * self.MAX_BIAS))
        bias = straight_through(self.bias, (self.bias.detach() / (scale * step)).round() * (scale * step))
        weight = round_weight(self.weight, scale)
        return replace(self, weight=weight, bias=bias, scale=scale, input_exponent=input_exponent)

    def quantised(self) -> Self:
        scale = weight_scales(self.weight)
        return replace(self, weight=round_weight(self.weight, scale), bias=round_bias(self.bias), scale=scale)

    def followed_by(self, affine: "Affine") -> Self:
        factors = affine.factor.view(-1, *[1] * (self.weight.ndim - 1))
        return replace(self, weight=self.weight * factors, bias=self.bias * affine.factor + affine.shift)


@dataclass(frozen=True, kw_only=True)
class Dense(Product):
    def _apply(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


@dataclass(frozen=True, kw_only=True)
class Convolution(Product):
    stride: Pair
    padding: Pair

    def _apply(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight, self.bias, self.stride, self.padding)


@dataclass(frozen=True, kw_only=True)
class Depthwise(Product):
    """A convolution of each channel by itself, with weights [channels, 1, height, width]."""

    stride: Pair
    padding: Pair

    def _apply(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.weight, self.bias, self.stride, self.padding, groups=x.shape[1])


@dataclass(frozen=True)
class Keep(Operation):
    """Sets its input aside for the next `Add`, and passes it on."""

    def __call__(self, x: Tensor) -> Tensor:
        return x

    def aside(self, x: Tensor) -> Tensor:
        return x


@dataclass(frozen=True)
class Lookup(Keep):
    """Sets a sum of a table's rows aside for the next `Add`, and passes the numbers among the features on.

    A flag's row counts times the flag. A value's row counts if its feature is above 0, which after centring
    only the one that is set can be. So an unseen value adds nothing.
    """

    table: Tensor
    """[rows, outputs]"""
    features: Tensor
    """The feature of each row. The flags come first."""
    n_flags: int
    numbers: Tensor | None
    """These features are passed on. If there are none, the whole input is, for a `Constant` to ignore."""
    scale: Tensor | None = None
    """In int8, the value of one step of each output. The features are not rounded."""

    def __call__(self, x: Tensor) -> Tensor:
        return x if self.numbers is None else x.index_select(1, self.numbers)

    def aside(self, x: Tensor) -> Tensor:
        factors = x.index_select(1, self.features)
        factors[:, self.n_flags :].gt_(0)
        return functional.linear(factors, self.table.t())

    def quantised(self) -> Self:
        scale = weight_scales(self.table.t())
        return replace(self, table=round_weight(self.table.t(), scale).t(), scale=scale)


@dataclass(frozen=True)
class Add(Operation):
    """The end of a residual connection or of a lookup. `run` gives it the sum."""

    def __call__(self, x: Tensor) -> Tensor:
        return x


@dataclass(frozen=True)
class Affine(Operation):
    """A batch norm that has no product before it to fold into."""

    factor: Tensor
    shift: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        shape = [-1] + [1] * (x.ndim - 2)
        return x * self.factor.view(shape) + self.shift.view(shape)


@dataclass(frozen=True)
class Standardise(Operation):
    """Centres and scales each channel or feature.

    With a `limit`, a missing value goes to the centre, and outliers are bent smoothly into ±limit.
    """

    FAR: ClassVar[float] = 1e6
    """Values are clipped to this before they are bent, so that their squares stay finite."""

    center: Tensor
    scale: Tensor
    limit: float | None = None

    def __call__(self, x: Tensor) -> Tensor:
        z = ((x.movedim(1, -1) - self.center) / self.scale).movedim(-1, 1)
        if self.limit is None:
            return z
        z = torch.where(z.isnan(), 0.0, z).clamp(-self.FAR, self.FAR)
        return z * torch.rsqrt(1 + (z / self.limit).square())


@dataclass(frozen=True)
class Impute(Operation):
    """Gives a missing value the `center`, and leaves the others in their own units."""

    FAR: ClassVar[float] = 1e30
    """Values are clipped to this, so that a sum of their multiples stays finite."""

    center: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.where(x.isnan(), self.center, x).clamp(-self.FAR, self.FAR)


@dataclass(frozen=True)
class Activation(Operation):
    function: Literal["relu", "gelu", "silu", "tanh"]

    def __call__(self, x: Tensor) -> Tensor:
        return getattr(functional, self.function)(x)


@dataclass(frozen=True)
class Pool(Operation):
    mode: Literal["max", "avg"]
    window: Pair
    stride: Pair

    def __call__(self, x: Tensor) -> Tensor:
        return getattr(functional, f"{self.mode}_pool2d")(x, self.window, self.stride)


@dataclass(frozen=True)
class Mean(Operation):
    """A map to the mean of each channel."""

    def __call__(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))


@dataclass(frozen=True)
class Flatten(Operation):
    """A map to a vector, one channel after another."""

    def __call__(self, x: Tensor) -> Tensor:
        return x.flatten(1)


@dataclass(frozen=True)
class Ramps(Operation):
    """Each feature and then its curves, times its gate. The rows go last, where there are enough of them for
    a CPU's vector instructions."""

    gate: Tensor
    """[F, 1, 1]"""
    slope: Tensor
    offset: Tensor
    """Both [F, steps, 1]."""
    mix: Tensor
    """[F, curves, steps]"""

    def __call__(self, x: Tensor) -> Tensor:
        x = x.t().contiguous().unsqueeze(1)
        curves = self.mix @ functional.hardtanh(x * self.slope + self.offset)
        return (torch.cat([x, curves], dim=1) * self.gate).flatten(0, 1).t()


@dataclass(frozen=True)
class Waves(Operation):
    """All the features times their gains, and then each one's curves."""

    gain: Tensor
    """[F]"""
    frequency: Tensor
    phase: Tensor
    """Both [F, 1, cosines]."""
    mix: Tensor
    """[F, cosines, curves]"""

    def __call__(self, x: Tensor) -> Tensor:
        x = (x * self.gain).t().contiguous()
        waves = self.mix.mT @ torch.cos(x.unsqueeze(1) * self.frequency.mT + self.phase.mT)
        return torch.cat([x, waves.flatten(0, 1)]).t()


@dataclass(frozen=True)
class Stump(Operation):
    """A threshold on one feature. Each constant is [1]."""

    feature: Tensor
    slope: Tensor
    threshold: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return self.slope * (x.index_select(1, self.feature) - self.threshold)


@dataclass(frozen=True)
class Terms(Operation):
    """A weighted sum of lines, hinges and steps, between bounds. `model/terms.py` defines those."""

    features: Tensor
    signs: Tensor
    """Both are [terms, values]. A term's distance is the sum of these products, plus its offset."""
    offsets: Tensor
    forms: Tensor
    """Both are [terms]."""
    weight: Tensor
    """[outputs, terms]"""
    bias: Tensor
    low: Tensor
    high: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        chosen = x.index_select(1, self.features.flatten()).unflatten(1, self.features.shape)
        distances = (chosen * self.signs).sum(2) + self.offsets
        bent = torch.where(self.forms == int(Form.STEP), distances.sign(), distances).relu()
        values = torch.where(self.forms == int(Form.LINE), distances, bent)
        return functional.linear(values, self.weight, self.bias).clamp(self.low, self.high)


@dataclass(frozen=True)
class Margin(Operation):
    """By how much the gap between the two largest values passes a threshold, which is [1]."""

    threshold: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        top = x.detach().float().topk(2, dim=1).values
        return top[:, :1] - top[:, 1:] - self.threshold


@dataclass(frozen=True)
class Constant(Operation):
    answer: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return self.answer.expand(x.shape[0], -1)


def run(operations: Sequence[Operation], x: Tensor) -> Tensor:
    kept = x
    for operation in operations:
        kept = operation.aside(x) if isinstance(operation, Keep) else kept
        x = x + kept if isinstance(operation, Add) else operation(x)
    return x
