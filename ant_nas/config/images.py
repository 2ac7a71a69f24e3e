"""What a study learns from the images themselves, before any training."""

from ant_nas.common.errors import InputError
from ant_nas.config.study import StudyConfig
from ant_nas.data.images.pixels import Sizing
from ant_nas.growth.layouts.backbone import Backbone
from ant_nas.growth.plan import choose_layout
from ant_nas.model.costs import MEASURES
from ant_nas.model.likelihoods import Categorical
from ant_nas.predictor.signature import Signature

_SIDE_STEP = 16
_LEAST_SIDE = 64
_PLANNED_CLASSES = 100
"""The size is chosen before the data is read. A solver costs next to nothing beside a backbone."""


def backbone_sizing(study: StudyConfig) -> Sizing | None:
    """A backbone's own input size. It cannot be narrowed, so under a cap the images shrink instead."""
    settings = study.space.starting_settings()
    backbone = Backbone.of(settings)
    if backbone is None:
        return None
    side = backbone.side
    if "data.image_size" in study.given_keys:
        side = study.settings.data.image_size
        if side != backbone.side and not backbone.takes_any_size:
            raise InputError(f"data.image_size: {settings.backbone} takes {backbone.side} pixels only.")
    elif backbone.takes_any_size and (settings.max_mean_macs or getattr(settings, MEASURES["macs"].cap)):
        likelihood = Categorical(_PLANNED_CLASSES)
        sides = range(side, _LEAST_SIDE - 1, -_SIDE_STEP)
        fitting = (
            n for n in sides if choose_layout(settings, Signature((3, n, n), likelihood)).has_room_for_all
        )
        side = next(fitting, min(side, _LEAST_SIDE))
    return Sizing(shape=(3, side, side))
