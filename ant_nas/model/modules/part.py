"""One router, transformer or solver, together with what is needed to rebuild it."""

import copy
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Self

import torch
from torch import Tensor, nn

from ant_nas.common.errors import InputError
from ant_nas.model.costs import Cost
from ant_nas.model.lowered import fixed_point
from ant_nas.model.lowered.lowering import UnknownLayer, lower
from ant_nas.model.lowered.operations import Operation, run
from ant_nas.model.modules import registry
from ant_nas.model.modules.layers import max_pool
from ant_nas.model.modules.registry import Role, Shape
from ant_nas.model.modules.routers import MARGIN
from ant_nas.model.modules.spec import Spec
from ant_nas.model.quantisation import Precision

_OUT_OF_MEMORY = ("allocate memory", "out of memory", "not enough memory")
"""On Linux and macOS, on a GPU, and on Windows."""

_costs: dict[Hashable, Cost] = {}


class Part(nn.Module):
    """A module from the registry. Its output shape is found by running it."""

    role: Role
    spec: Spec
    in_shape: Shape
    out_shape: Shape
    module: nn.Module
    precision: Precision = "float32"
    """In int8 the weights stay floats, and are rounded on each use."""
    scales: fixed_point.Scales | None = None
    """Training for int8 sets them. Without them, each input is rounded at a scale of its own."""

    def __init__(self, role: Role, spec: Spec, in_shape: Shape, n_outputs: int = 1) -> None:
        super().__init__()
        self.role = role
        self.spec = spec.completed(role)
        self.in_shape = in_shape
        options = self.spec.options
        pools_itself = "downsample" in registry.options(role, spec.name)
        pool_after = not pools_itself and options.pop("downsample", False)
        arguments = (in_shape, n_outputs) if role == "solver" else (in_shape,)
        try:
            self.module = registry.factory(role, spec.name)(*arguments, **options)
            if pool_after:
                self.module = nn.Sequential(self.module, *max_pool(self._probe()))
            self.out_shape = self._probe()
        except (ValueError, TypeError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"The {role} {spec.name!r} cannot be built for inputs of shape {in_shape}: {error}"
            ) from error
        if role != "transformer" and self.out_shape != (n_outputs,):
            raise InputError(
                f"The {role} {spec.name!r} must give outputs of shape [N, {n_outputs}], "
                f"but gives [{', '.join(['N', *map(str, self.out_shape)])}]."
            )

    def forward(self, x: Tensor) -> Tensor:
        goes_both_ways = self.training and self.spec.name == MARGIN
        if self.precision == "float32" or goes_both_ways:
            return self.module(x)
        operations = self.lowered(self.precision)
        return run(fixed_point.for_training(operations) if self.training else operations, x)

    def lowered(self, precision: Precision) -> list[Operation]:
        """What it computes in evaluation mode."""
        if precision == "float32":
            return self._in_floats()
        if self.scales is None:
            return [each.quantised() for each in self._in_floats()]
        return fixed_point.at_scales(self.with_roundings(self.scales.takes_int8), self.scales.exponents)

    def as_planned(self, precision: Precision, takes_int8: bool) -> list[Operation]:
        """Return operations of the kinds and sizes that training for `precision` will leave."""
        if precision == "float32":
            return self._in_floats()
        return fixed_point.at_scales(self.with_roundings(takes_int8), exponents=None)

    def _in_floats(self) -> list[Operation]:
        try:
            return lower(self.module, takes_maps=len(self.in_shape) > 1)
        except UnknownLayer as layer:
            raise InputError(
                f"The {self.role} {self.spec.name!r} has the layer {layer}, which ant-nas cannot write as C, "
                "quantise or count the bytes of. It still exports to ONNX."
            ) from None

    def with_roundings(self, takes_int8: bool) -> list[Operation]:
        is_transformer = self.role == "transformer"
        return fixed_point.with_roundings(
            self._in_floats(), takes_int8=takes_int8, is_transformer=is_transformer
        )

    def train(self, mode: bool = True) -> Self:
        """A module whose parameters are all frozen, such as a pretrained one, keeps its statistics too."""
        trainable = [p.requires_grad for p in self.parameters()]
        return super().train(mode and (any(trainable) or not trainable))

    @property
    def last_linear(self) -> nn.Linear | None:
        """The linear layer that was registered last. In a user's module, others may still run after it."""
        layers = [layer for layer in self.modules() if isinstance(layer, nn.Linear)]
        return layers[-1] if layers else None

    @property
    def kind(self) -> Hashable:
        """Equal for parts that differ only in their weights."""
        factory = registry.factory(self.role, self.spec.name)
        return self.role, factory, self.spec.model_dump_json(), self.in_shape, self.out_shape

    @cached_property
    def cost(self) -> Cost:
        """Measured once for each kind of module, since a deep tree has thousands of few kinds."""
        if (kind := self.kind) not in _costs:
            is_elsewhere = self.example().device.type in ("cuda", "mps")  # whose operators may go uncounted
            part = copy.deepcopy(self).cpu() if is_elsewhere else self
            with evaluating(part):
                _costs[kind] = Cost.of(part.module, part.example())
        return _costs[kind]

    def _probe(self) -> Shape:
        with evaluating(self):
            return tuple(self.module(self.example()).shape[1:])

    def example(self) -> Tensor:
        """A batch of one input."""
        device = next((parameter.device for parameter in self.parameters()), None)
        return torch.zeros(1, *self.in_shape, device=device)


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Run a block without gradients, dropout or updates to batch-norm statistics."""
    was_training = module.training
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        module.train(was_training)


def is_out_of_memory(error: BaseException) -> bool:
    """The CPU allocator raises a plain RuntimeError, so its text is all there is to go by."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY)
    )
