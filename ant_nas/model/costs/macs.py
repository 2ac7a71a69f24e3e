"""The multiply-accumulates of convolutions and matrix products."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from ant_nas.model.costs.measure import Measure, PartlyRead

_PLAIN_LAYERS = {
    *(nn.Sequential, nn.ModuleList, nn.Identity, nn.Flatten, nn.Dropout, nn.Dropout2d, nn.Linear, nn.Conv2d),
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.MaxPool2d, nn.AvgPool2d, nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh),
}
"""The layers of torch whose products `_ProductCounter` sees."""


class OwnMacs:
    """A layer whose products no counter sees, such as those of an FFT, and which therefore states them."""

    n_macs: int


class MultiplyAccumulates(Measure):
    """torch's counter knows every operator, but imports the compiler, which takes two seconds a process.

    So it counts only the modules that have other layers than the built-in ones use.
    """

    name = "macs"
    noun = "multiply-accumulates"
    attribute = "path_macs"

    def count(self, module: nn.Module, example: Tensor) -> int:
        skipped = sum(layer.n_skipped_products for layer in PartlyRead.within(module))
        unseen = sum(layer.n_macs for layer in module.modules() if isinstance(layer, OwnMacs))
        return self._count_in_torch(module, example) - skipped + unseen

    def _count_in_torch(self, module: nn.Module, example: Tensor) -> int:
        if all(map(_is_plain, module.modules())):
            with _ProductCounter() as products:
                module(example)
            return products.macs
        # In inference mode torch's counter sees layers, and not the products that they consist of.
        with torch.inference_mode(False), torch.no_grad(), FlopCounterMode(display=False) as operations:
            module(example.clone())
        return operations.get_total_flops() // 2


def _is_plain(layer: nn.Module) -> bool:
    return type(layer) in _PLAIN_LAYERS or type(layer).__module__.startswith("ant_nas.")


class _ProductCounter(TorchFunctionMode):
    macs = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        if func in (nn.functional.linear, nn.functional.conv2d):
            self.macs += output.numel() * args[1].shape[1:].numel()
        elif func is Tensor.matmul:
            self.macs += output.numel() * args[0].shape[-1]
        elif func is torch.baddbmm:
            self.macs += output.numel() * args[1].shape[-1]
        return output
