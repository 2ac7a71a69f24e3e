"""How much there is to read: the conditions on a path, and the terms of its leaf."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from ant_nas.model.costs.measure import Measure


class MadeOfTerms(ABC):
    @property
    @abstractmethod
    def n_terms(self) -> int:
        """Count its conditions or terms, each of which is on one of the user's columns."""


class Terms(Measure):
    name = "terms"
    noun = "terms"
    attribute = "path_terms"
    cap = "max_terms"

    def count(self, module: nn.Module, example: Tensor) -> int:
        return sum(layer.n_terms for layer in module.modules() if isinstance(layer, MadeOfTerms))

    def describes(self, model: nn.Module) -> bool:
        """A network's arithmetic is no sum of terms that a person could read, however long."""
        return any(isinstance(layer, MadeOfTerms) for layer in model.modules())
