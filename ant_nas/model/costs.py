"""What a model costs to store and to run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry


@dataclass(frozen=True)
class Cost:
    n_params: int = 0
    macs: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.n_params + other.n_params, self.macs + other.macs)

    @staticmethod
    def total(costs: Iterable["Cost"]) -> "Cost":
        return sum(costs, Cost())


class MacCounter(TorchDispatchMode):
    """Counts the multiply-accumulates of a `with` block, by the formulas of torch's `FlopCounterMode`.

    That class itself imports the compiler, which takes seconds in each process.
    """

    macs = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        output = func(*args, **kwargs)
        if formula := flop_registry.get(func.overloadpacket):
            self.macs += formula(*args, **kwargs, out_val=output) // 2
        return output
