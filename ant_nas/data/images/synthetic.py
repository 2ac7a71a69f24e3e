"""New images for a teacher to label."""

import torch

from ant_nas.data.images.augment import augment
from ant_nas.data.rows import Rows
from ant_nas.data.settings import AugmentSettings

_MAX_BYTES = 2**29
"""The pool stays in memory beside the real images, and is copied to a GPU with them."""
_WARP = AugmentSettings(warp=0.15)


class Blender:
    """Warps images, and fades half of them into another, as mixup does (Zhang et al., 2018)."""

    block_rows = 250

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def capacity(self, n_outputs: int) -> int:
        return _MAX_BYTES // self._rows.inputs[0].nbytes

    def draw(self, n_images: int) -> Rows:
        rows = self._rows
        first, second = (rows.raw(rows.sample(n_images)).float() for _ in range(2))
        fade = (torch.rand(n_images, 1, 1, 1) - 0.5).clamp(min=0)
        pixels = augment(first.lerp(second, fade).permute(0, 3, 1, 2), _WARP).permute(0, 2, 3, 1)
        if not rows.inputs.is_floating_point():
            pixels = pixels.round().to(rows.inputs.dtype)
        return Rows.of(pixels.contiguous().numpy(), None, rows.front_end)
