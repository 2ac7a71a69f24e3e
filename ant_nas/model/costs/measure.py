"""What a cost measure provides."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Measure(ABC):
    """One way to count what a module costs. The costs of the modules on a path add up."""

    name: str
    """Its key in `Model.costs` and `result.json`, and its value of `second_objective`."""
    noun: str
    """What it counts, in the plural."""
    attribute: str
    """The attribute of a trial that holds the count for its costliest path."""

    @property
    def cap(self) -> str:
        """The study's key that bounds it on every path."""
        return f"max_{self.attribute}"

    @abstractmethod
    def count(self, module: nn.Module, example: Tensor) -> int:
        """The cost of a module that is in evaluation mode. `example` is a batch of one input."""
