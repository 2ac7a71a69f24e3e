"""The number of parameters."""

from torch import Tensor, nn

from ant_nas.model.costs.measure import Measure, PartlyRead


class Parameters(Measure):
    """A path has the parameters that one prediction reads. The whole tree has all that are stored."""

    name = "n_params"
    noun = "parameters"
    attribute = "path_params"

    def count(self, module: nn.Module, example: Tensor) -> int:
        return sum(parameter.numel() for parameter in module.parameters()) - self.off_path(module)

    def off_path(self, module: nn.Module) -> int:
        return sum(layer.n_unread_parameters for layer in PartlyRead.within(module))
