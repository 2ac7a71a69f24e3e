"""What must stay the same for a run to be resumed, and the settings that it is resumed with."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict

from ant_nas.common.errors import listing
from ant_nas.common.schema import Schema
from ant_nas.config.nesting import flatten, merge, nest
from ant_nas.config.settings import StudySettings
from ant_nas.config.space import Space, SpaceOrigin
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.growth.layouts.backbone import Backbone
from ant_nas.growth.origin import origin_digest
from ant_nas.predictor.scoring.scorers import scorer_fingerprint

_MAY_CHANGE = {
    *("description", "extends", "plugins", "recipes", "space", "data"),
    *("time", "trials", "seed", "ensemble", "folds", "refit", "growth.cache_mb"),
    *(f"experimental.{key}_share" for key in ("trial", "final", "teacher")),
    *(f"experimental.{key}_seconds" for key in ("checkpoint", "compile", "grace", "outage")),
}
"""These do not change what a trial's value means. The data is compared by content, not by path."""

FILE_KEYS = {"origin": ("grow_from",), "backbone": ("backbone", "backbone_weights")}
"""The files that these keys name are compared by a digest of their content, so they may move."""


class Identity(Schema):
    """What a run records about itself when it begins."""

    model_config = ConfigDict(extra="ignore")

    given: str
    """A digest of what the user gave, without the defaults."""
    settings: dict[str, Any]
    """By dotted key, less those that may change."""
    space_origin: SpaceOrigin
    data: str
    test: str | None = None
    """This digest is of the test rows, if they were drawn from the data."""
    origin: str | None = None
    """This one is of the model that `grow_from` names."""
    backbone: str | None = None
    image_size: int | None = None
    """A backbone's images have this side, which may have been chosen for the first invocation's time."""
    pace: float | None = None
    """The first invocation's time and machine had this one, for which the study was resolved."""
    scorer: tuple[float, ...] | None = None

    @classmethod
    def of(cls, study: StudyConfig, data: Dataset, test: Rows | None = None) -> Self:
        backbone = Backbone.of(study.settings)
        return cls(
            given=given_digest(study),
            settings=_fixed_for_the_run(study.settings.model_dump(mode="json")),
            space_origin=study.space.origin,
            data=data.fingerprint(),
            test=test.fingerprint() if test else None,
            origin=origin_digest(study.settings),
            backbone=backbone.digest if backbone else None,
            image_size=data.preprocessing.inputs.front_end().in_shape[-1] if backbone else None,
            pace=study.facts.pace if math.isfinite(study.facts.pace) else None,
            scorer=scorer_fingerprint(study.settings.metric, data),
        )

    def as_begun(self, study: StudyConfig) -> StudyConfig:
        """Return the study that a resumed run goes on with, whatever the defaults are now.

        A key that the run has no record of takes its plain default, not the recipe's or the bundled study's.
        """
        if self.given == given_digest(study):
            return _rebuilt(study, self.settings, self.space_origin)
        if study.facts.pace != (pace := math.inf if self.pace is None else self.pace):
            study = study.under(pace=pace)
        asked = {
            key: value
            for key, value in _fixed_for_the_run(study.settings.model_dump(mode="json")).items()
            if key in self.settings or key in study.given_keys or key.startswith("modules.")
        }
        return _rebuilt(study, asked, study.space.origin)

    def restored(self, study: StudyConfig) -> StudyConfig:
        """Return the study exactly as recorded, with its files wherever they lie now."""
        paths = {key: getattr(study.settings, key) for keys in FILE_KEYS.values() for key in keys}
        return _rebuilt(study, self.settings | paths, self.space_origin)

    def differences(self, study: StudyConfig, now: "Identity") -> list[str]:
        """Say why this run cannot go on with a study that `as_begun` gave, and with the data of `now`."""
        begun = self.restored(study)
        old = _fixed_for_the_run(begun.settings.model_dump(mode="json"))
        new = _fixed_for_the_run(study.settings.model_dump(mode="json"))
        keys = [key for key in new | old if old.get(key) != new.get(key)]
        if "recipe" in keys:
            return [f"recipe ({old['recipe']} before, {new['recipe']} now)"]
        found = [f"{key} ({old.get(key)} before, {new.get(key)} now)" for key in keys]
        if self.origin != now.origin:
            path = study.settings.grow_from or self.settings["grow_from"]
            found.append(f"the model in {path}, which grow_from names")
        if self.backbone != now.backbone:
            found.append("the backbone's weights")
        if changed := _changed_dimensions(begun.space, study.space):
            found.append(f"the search space ({listing(changed)})")
        if self.data != now.data or (now.test and self.test != now.test):
            if not any(key.startswith("split.") for key in keys):
                found.append("the data (its rows, columns, targets or weights)")
        elif self.scorer and now.scorer and not np.allclose(self.scorer, now.scorer, rtol=1e-4, atol=0):
            found.append("the metric, which scores the same answers otherwise than it did")
        return found


def _rebuilt(study: StudyConfig, fixed: Mapping[str, Any], origin: SpaceOrigin) -> StudyConfig:
    """`study` with nothing of its own but the settings that may change."""
    now = study.settings.model_dump()
    free = {key: value for key, value in (now | flatten(now)).items() if key in _MAY_CHANGE}
    bound = _fixed_for_the_run(fixed)
    settings = StudySettings.parse(merge(nest(free), nest(bound)), "the run's settings")
    space = Space.parse(origin.content, settings, origin.fixed, "the run's search space")
    return replace(study, settings=settings, space=space)


def _changed_dimensions(first: Space, second: Space) -> list[str]:
    old = first.distributions_by_name()
    new = second.distributions_by_name()
    return [name for name in sorted(old | new) if old.get(name) != new.get(name)]


def given_digest(study: StudyConfig, unless: str | None = None) -> str:
    given = [
        layer
        if isinstance(layer, str)
        else {key: value for key, value in _fixed_for_the_run(layer).items() if key != unless}
        for layer in study.written.given
    ]
    return hashlib.sha256(json.dumps(given, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _fixed_for_the_run(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that must not change when a run is resumed, by their dotted keys."""
    flat = flatten(settings)
    return {key: value for key, value in flat.items() if not {key, key.partition(".")[0]} & _MAY_CHANGE}
