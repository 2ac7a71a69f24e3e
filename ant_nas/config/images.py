"""What a study learns from the images themselves, before any training."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import nn

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.common.errors import InputError
from ant_nas.config.study import StudyConfig
from ant_nas.data.images.pixels import ImageShape, Sizing
from ant_nas.growth.layouts.backbone import Backbone
from ant_nas.growth.plan import choose_layout
from ant_nas.growth.settings import TreeSettings
from ant_nas.growth.throughput import forward_seconds
from ant_nas.model.costs import MEASURES
from ant_nas.model.likelihoods import Categorical
from ant_nas.predictor.signature import Signature

log = logging.getLogger(__name__)

_SIDE_STEP = 16
"""From 224 pixels, a step saves about a seventh of the multiply-accumulates."""
_LEAST_SIDE = 64
"""Below this, the last map of a network that halves it five times is hardly more than one cell."""
_PLANNED_CLASSES = 100
"""The size is chosen before the data is read. A solver costs next to nothing beside a backbone."""
_PASS_SHARE = 0.85
"""One pass over the images may take this share of the time, which leaves none for fine-tuning. On flowers,
that gained less than a smaller size lost."""
_N_TIMED_IMAGES = 4


@dataclass(frozen=True, kw_only=True)
class _TimedSizing(Sizing):
    """Shrinks `shape` until a backbone can see all the images in time. The first part read settles it."""

    backbone: Backbone
    budget: Budget
    _settled: list[Sizing] = field(default_factory=list)

    def for_count(self, n_images: int) -> Sizing:
        if not self._settled:
            self._settled.append(Sizing(self._affordable(n_images)))
        return self._settled[0]

    def _affordable(self, n_images: int) -> ImageShape:
        assert self.shape
        n_channels, height, width = self.shape
        x = torch.zeros(_N_TIMED_IMAGES, *self.shape).contiguous(memory_format=torch.channels_last)
        network = nn.Sequential(*self.backbone.stages).eval()  # Else they would be left in training mode.
        pixel_seconds = forward_seconds(network, x, x) / (height * width)
        most_pixels = _PASS_SHARE * self.budget.left / (max(1, n_images) * pixel_seconds)
        chosen = _largest(height, width, self.backbone, lambda size: size[0] * size[1] <= most_pixels)
        if chosen != (height, width):
            log.info(
                f"To fit --time, the images are shrunk to {chosen[1]} pixels. data.image_size overrides it."
            )
        return n_channels, *chosen


def backbone_sizing(study: StudyConfig, budget: Budget = UNLIMITED) -> Sizing | None:
    """Choose the shape of a backbone's images: its own, unless the user, a cap or the time needs another."""
    settings = study.space.starting_settings()
    backbone = Backbone.of(settings)
    if backbone is None:
        return None
    n_channels, height, width = backbone.shape
    if "data.image_size" in study.given_keys:
        height = width = study.settings.data.image_size
        _check_side(width, backbone, settings)
    elif backbone.takes_any_size:
        if min(height, width) < backbone.least_side:
            height = width = max(height, width, backbone.least_side)
        if settings.max_mean_macs or getattr(settings, MEASURES["macs"].cap):
            height, width = _largest(height, width, backbone, partial(_fits_caps, backbone, settings))
        if budget.is_limited:
            return _TimedSizing((n_channels, height, width), backbone=backbone, budget=budget)
    return Sizing(shape=(n_channels, height, width))


def _check_side(side: int, backbone: Backbone, settings: TreeSettings) -> None:
    _, height, width = backbone.shape
    own = f"{width} pixels" if height == width else f"{height} by {width} pixels"
    if not backbone.takes_any_size:
        if not side == height == width:
            raise InputError(f"data.image_size: the backbone {settings.backbone} takes {own} only.")
    elif side < backbone.least_side:
        raise InputError(
            f"data.image_size: the backbone {settings.backbone} takes at least {backbone.least_side} pixels."
        )
    elif not backbone.runs_at(side, side):
        raise InputError(
            f"data.image_size: the backbone {settings.backbone} cannot take {side} pixels. "
            f"Its own size is {own}."
        )


def _fits_caps(backbone: Backbone, settings: TreeSettings, size: tuple[int, int]) -> bool:
    signature = Signature((backbone.shape[0], *size), Categorical(_PLANNED_CLASSES))
    return choose_layout(settings, signature).has_room_for_all


def _largest(
    height: int, width: int, backbone: Backbone, fits: Callable[[tuple[int, int]], bool]
) -> tuple[int, int]:
    """Return the largest size that fits, or else the smallest that the backbone takes."""
    least = max(_LEAST_SIDE, backbone.least_side)
    longest = max(height, width)
    # The steps may miss the least side. They may also miss every multiple of a patch or a window,
    # and then the backbone keeps its own size.
    sides = [*range(longest - _SIDE_STEP, least, -_SIDE_STEP), least] if longest > least else []
    chosen = height, width
    for size in [chosen, *((side, side) for side in sides)]:
        if backbone.runs_at(*size):
            chosen = size
            if fits(size):
                break
    return chosen
