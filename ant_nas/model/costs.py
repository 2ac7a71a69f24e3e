"""What a model costs to store and to run."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    n_params: int = 0
    macs: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.n_params + other.n_params, self.macs + other.macs)

    @staticmethod
    def total(costs: Iterable["Cost"]) -> "Cost":
        return sum(costs, Cost())
