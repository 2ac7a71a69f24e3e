"""What a study learns from the images themselves, before any training."""

from ant_nas.common.errors import InputError
from ant_nas.config.study import StudyConfig
from ant_nas.data.images.pixels import Sizing
from ant_nas.growth.layouts.backbone import Backbone
from ant_nas.growth.plan import choose_layout
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.costs import MEASURES
from ant_nas.model.likelihoods import Categorical
from ant_nas.predictor.signature import Signature

_SIDE_STEP = 16
"""From 224 pixels, a step saves about a seventh of the multiply-accumulates."""
_LEAST_SIDE = 64
"""Below this, the last map of a network that halves it five times is hardly more than one cell."""
_PLANNED_CLASSES = 100
"""The size is chosen before the data is read. A solver costs next to nothing beside a backbone."""


def backbone_sizing(study: StudyConfig) -> Sizing | None:
    """Choose the shape of a backbone's images: its own, unless the user or a cap calls for another."""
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
            height, width = _shrunk(height, width, backbone, settings)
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


def _shrunk(height: int, width: int, backbone: Backbone, settings: TreeSettings) -> tuple[int, int]:
    """Return the largest size that fits the caps, or else the smallest that the backbone takes."""
    likelihood = Categorical(_PLANNED_CLASSES)
    least = max(_LEAST_SIDE, backbone.least_side)
    longest = max(height, width)
    # The steps may miss the least side. They may also miss every multiple of a patch or a window,
    # and then the backbone keeps its own size.
    sides = [*range(longest - _SIDE_STEP, least, -_SIDE_STEP), least] if longest > least else []
    chosen = height, width
    for size in [chosen, *((side, side) for side in sides)]:
        if backbone.runs_at(*size):
            chosen = size
            if choose_layout(settings, Signature((backbone.shape[0], *size), likelihood)).has_room_for_all:
                break
    return chosen
