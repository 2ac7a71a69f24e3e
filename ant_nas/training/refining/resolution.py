"""Progressive resizing: the early part of a training sees smaller images, and so more of them."""

from torch import Tensor
from torch.nn import functional

from ant_nas.model.modules.part import Part
from ant_nas.model.nodes import Node

_SCALE = 0.75
"""Of an image's sides."""
_LEAST_SIDE = 24


def takes_smaller_images(node: Node) -> bool:
    """Whether a tree has convolutions and global averages alone, and no map that would vanish."""
    return all(map(_takes_smaller_maps, node.parts))


def _takes_smaller_maps(part: Part) -> bool:
    is_global = part.spec.name == "gap" and part.spec.options["grid"] == 1
    return (part.spec.name == "conv" or is_global) and min(part.in_shape[1:], default=0) >= 2


def shrunk(x: Tensor) -> Tensor:
    scale = max(_SCALE, _LEAST_SIDE / min(x.shape[2:]))
    if scale >= 1:
        return x
    size = [round(scale * side) for side in x.shape[2:]]
    return functional.interpolate(x, size, mode="bilinear")
