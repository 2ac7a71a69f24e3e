"""What a cost measure provides."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class PartlyRead(ABC):
    """A layer of which one input needs only some rows, though torch multiplies the others by zero."""

    @property
    @abstractmethod
    def n_unread_parameters(self) -> int:
        """Count the parameters that are stored, and that one prediction does not read."""

    @property
    @abstractmethod
    def n_skipped_products(self) -> int:
        """Count the multiply-accumulates that torch spends on those."""

    @staticmethod
    def within(module: nn.Module) -> "list[PartlyRead]":
        return [layer for layer in module.modules() if isinstance(layer, PartlyRead)]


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

    def describes(self, model: nn.Module) -> bool:
        """Tell whether the count means anything for a tree. If not, the results leave it out."""
        return True

    def off_path(self, module: nn.Module) -> int:
        """Count what a module adds to the whole tree's cost, and to no path's."""
        return 0
