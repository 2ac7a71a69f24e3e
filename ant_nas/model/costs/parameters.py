"""The number of parameters."""

from torch import Tensor, nn

from ant_nas.model.costs.measure import Measure


class Parameters(Measure):
    name = "n_params"
    noun = "parameters"
    attribute = "path_params"

    def count(self, module: nn.Module, example: Tensor) -> int:
        return sum(parameter.numel() for parameter in module.parameters())
