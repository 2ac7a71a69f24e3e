"""Progressive resizing: the early part of a training sees smaller images, and so more of them."""

from torch import Tensor, nn
from torch.nn import functional

from ant_nas.model.nodes import Node

_SCALES = (0.5, 0.75, 0.75)
"""Of an image's sides, in each third of the time at a low resolution."""
_LEAST_SIDE = 16
_CONVOLUTIONAL = ("conv", "residual")


def takes_any_size(node: Node) -> bool:
    """Whether a tree is built of convolutions and global averages alone."""
    return all(
        part.spec.name in _CONVOLUTIONAL or (part.spec.name == "gap" and part.spec.options["grid"] == 1)
        for part in node.parts
    ) and any(isinstance(layer, nn.Conv2d) for layer in node.modules())


def shrunk(x: Tensor, progress: float) -> Tensor:
    """`progress` runs from 0 to 1 over the time at a low resolution."""
    scale = max(_SCALES[int(progress * len(_SCALES))], _LEAST_SIDE / min(x.shape[2:]))
    if scale >= 1:
        return x
    size = [round(scale * side) for side in x.shape[2:]]
    return functional.interpolate(x, size, mode="bilinear", antialias=True)
