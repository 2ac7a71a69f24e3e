"""Random changes to a whole batch of images at once."""

import torch
from torch import Tensor
from torch.nn import functional

from ant_nas.data.settings import AugmentSettings


def augment(x: Tensor, settings: AugmentSettings) -> Tensor:
    """Shift, mirror and warp each image of [N, C, H, W] on its own. Edge pixels fill the gaps."""
    if settings.shift or settings.flip:
        x = _shift_and_flip(x, settings.shift, settings.flip)
    return _warp(x, settings.warp) if settings.warp else x


def _shift_and_flip(x: Tensor, shift: int, flip: bool) -> Tensor:
    n, n_channels, height, width = x.shape

    def shifted(length: int) -> Tensor:
        offsets = torch.randint(-shift, shift + 1, (n, 1), device=x.device)
        return (torch.arange(length, device=x.device) + offsets).clamp(0, length - 1)

    rows = shifted(height)
    columns = shifted(width)
    if flip:
        columns = torch.where(torch.rand(n, 1, device=x.device) < 0.5, columns, columns.flip(1))
    rows = rows + height * torch.arange(n, device=x.device).unsqueeze(1)
    sources = (rows.unsqueeze(2) * width + columns.unsqueeze(1)).flatten()
    pixels = x.permute(0, 2, 3, 1).reshape(-1, n_channels).index_select(0, sources)
    return pixels.view(n, height, width, n_channels).permute(0, 3, 1, 2)


def _warp(x: Tensor, strength: float) -> Tensor:
    """Each entry of the affine map moves by up to `strength`: small turns, zooms, shears and shifts."""
    noise = torch.empty(len(x), 2, 3, device=x.device).uniform_(-strength, strength)
    across, down, shift = (torch.eye(2, 3, device=x.device) + noise)[..., None, None].unbind(2)
    rows, columns = ((2 * torch.arange(n, device=x.device) + 1) / n - 1 for n in x.shape[2:])
    # `affine_grid` gives the same, but is five times slower on a CPU and loses precision under autocast.
    grid = across * columns + (down * rows.unsqueeze(1) + shift)
    for axis, n in enumerate(reversed(x.shape[2:])):  # as the padding mode "border", which MPS lacks
        grid[:, axis].clamp_(1 / n - 1, 1 - 1 / n)
    warped = functional.grid_sample(x, grid.permute(0, 2, 3, 1), align_corners=False)
    return warped.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
