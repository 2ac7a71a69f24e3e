"""What the trees for some data take and give."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

from torch import Tensor

from ant_nas.common.errors import InputError
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.architecture import Architecture
from ant_nas.model.costs import Cost
from ant_nas.model.likelihoods import Likelihood
from ant_nas.model.modules.registry import Shape
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import likelihood_for


@dataclass(frozen=True)
class Signature:
    shape: Shape
    """The root's input has this shape, which is that of the front end's output."""
    likelihood: Likelihood
    input_cost: Cost = field(default_factory=Cost)
    preprocessing: Preprocessing | None = None
    """It is unknown while a backbone's resolution is chosen, which happens before the data is read."""
    takes_bytes: bool = False
    """Whether the inputs are pixels, which an int8 tree takes without floats."""

    @classmethod
    def of(cls, preprocessing: Preprocessing) -> Self:
        front_end = preprocessing.inputs.front_end()
        likelihood = likelihood_for(preprocessing)
        return cls(front_end.out_shape, likelihood, front_end.cost, preprocessing, front_end.takes_bytes)

    def new_tree(self, architecture: Architecture) -> Tree:
        """Build a freshly initialised tree, which draws from torch's generator."""
        likelihood = deepcopy(self.likelihood)  # each tree calibrates its own
        tree = Tree(self.shape, architecture.build(self.shape, likelihood), likelihood)
        tree.input_cost = self.input_cost
        tree.takes_bytes = self.takes_bytes
        return tree

    def restore(self, architecture: Architecture, weights: Mapping[str, Tensor]) -> Tree:
        """Rebuild the tree that `architecture` and `weights` were taken from."""
        tree = self.new_tree(architecture)
        needed = {name: tuple(tensor.shape) for name, tensor in tree.state_dict().items()}
        stored = {name: tuple(tensor.shape) for name, tensor in weights.items()}
        for name in sorted(needed | stored):
            if needed.get(name) != stored.get(name):
                raise InputError(
                    f"the weights do not fit the architecture: {name} is stored with shape "
                    f"{stored.get(name)} and needed with shape {needed.get(name)}."
                )
        tree.load_state_dict(weights)
        return tree.eval()
