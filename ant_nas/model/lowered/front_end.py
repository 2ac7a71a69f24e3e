"""The arithmetic between an encoded input and a tree. Training, prediction and every export run it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ant_nas.model.costs import Cost
from ant_nas.model.lowered.operations import Operation, run


class FrontEnd(nn.Module):
    """Fixed operations on inputs [N, *in_shape], whose channels come first."""

    def __init__(
        self, in_shape: tuple[int, ...], operations: Sequence[Operation], *, takes_bytes: bool = False
    ) -> None:
        """With `takes_bytes`, the inputs are pixels, and each operation works on each by itself."""
        super().__init__()
        self.takes_bytes = takes_bytes
        self.in_shape = in_shape
        self.operations = tuple(operations)

    def forward(self, x: Tensor) -> Tensor:
        return run(self.operations, x)

    def on(self, device: torch.device) -> "FrontEnd":
        operations = [operation.to(device) for operation in self.operations]
        return FrontEnd(self.in_shape, operations, takes_bytes=self.takes_bytes)

    def example(self) -> Tensor:
        """Return a batch of one input."""
        return torch.zeros(1, *self.in_shape, dtype=torch.float32, device="cpu")

    @property
    def out_shape(self) -> tuple[int, ...]:
        return tuple(self(self.example()).shape[1:])

    @property
    def cost(self) -> Cost:
        """Every path pays this, so it counts against the caps."""
        return Cost.of(self, self.example())


def as_floats(values: Sequence[float]) -> Tensor:
    """Make an operation's constant, whatever torch's default type and device are."""
    return torch.tensor(values, dtype=torch.float32, device="cpu")
