"""Progressive resizing: the early part of a training sees smaller images, and so more of them."""

from torch import Tensor, nn
from torch.nn import functional

from ant_nas.model.nodes import Node

_SCALE = 0.75
"""Of an image's sides. At a half, training lost more than its speed gained."""
_LEAST_SIDE = 24
_CONVOLUTIONAL = ("conv", "residual")


def takes_any_size(node: Node) -> bool:
    """Whether a tree is built of convolutions and global averages alone."""
    return all(
        part.spec.name in _CONVOLUTIONAL or (part.spec.name == "gap" and part.spec.options["grid"] == 1)
        for part in node.parts
    ) and any(isinstance(layer, nn.Conv2d) for layer in node.modules())


def shrunk(x: Tensor) -> Tensor:
    scale = max(_SCALE, _LEAST_SIDE / min(x.shape[2:]))
    if scale >= 1:
        return x
    size = [round(scale * side) for side in x.shape[2:]]
    return functional.interpolate(x, size, mode="bilinear")
