"""What must stay the same for a run to be resumed, and the settings that it is resumed with."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic import ConfigDict

from ant_nas.common.errors import listing
from ant_nas.common.schema import Schema
from ant_nas.config.nesting import flatten, merge, nest
from ant_nas.config.space import Space, SpaceOrigin
from ant_nas.config.study import StudyConfig, StudySettings
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.growth.origin import origin_digest
from ant_nas.growth.settings import NO_TEACHER
from ant_nas.training.settings import ExperimentalSettings

_MAY_CHANGE = {
    *("description", "extends", "plugins", "recipes", "space", "data"),
    *("time", "trials", "seed", "ensemble", "growth.cache_mb"),
    *(f"experimental.{key}_share" for key in ("trial", "final", "teacher")),
    *(f"experimental.{key}_seconds" for key in ("checkpoint", "compile", "grace", "outage")),
}
"""These do not change what a trial's value means. The data is compared by content, not by path."""


class Identity(Schema):
    """What a run records about itself when it begins."""

    model_config = ConfigDict(extra="ignore")

    given: str
    """A digest of what the user gave, without the defaults."""
    settings: dict[str, Any]
    """By dotted key, less those that may change."""
    space_origin: SpaceOrigin
    data: str
    origin: str | None = None
    """A digest of the model that `grow_from` names. The first release did not record it."""
    test: str | None = None
    """Likewise, of the test rows that were drawn from the data."""
    compressed: bool = False
    """Whether the target was compressed, which the first release never did."""

    @classmethod
    def of(cls, study: StudyConfig, data: Dataset, test: Rows | None = None) -> Self:
        return cls(
            given=_given_digest(study),
            settings=_binding(study.settings.model_dump(mode="json")),
            space_origin=study.space.origin,
            data=data.fingerprint(),
            test=test.fingerprint() if test else None,
            origin=origin_digest(study.settings),
            compressed=data.preprocessing.is_compressed,
        )

    def as_begun(self, study: StudyConfig) -> StudyConfig:
        """The study that a resumed run goes on with, whatever the defaults are now.

        A key that the run has no record of takes its plain default, not the recipe's or the bundled study's.
        """
        is_untaught = "teacher" not in self.settings and study.settings.teacher == NO_TEACHER
        if self.given == _given_digest(study, unless="teacher" if is_untaught else None):
            return _rebuilt(study, self.settings, self.space_origin)
        asked = {
            key: value
            for key, value in _binding(study.settings.model_dump(mode="json")).items()
            if key in self.settings or key in study.given_keys or key.startswith("modules.")
        }
        return _rebuilt(study, asked, study.space.origin)

    def differences(self, study: StudyConfig, data: Dataset, test: Rows | None = None) -> list[str]:
        """In words: why this run cannot go on with a study that `as_begun` gave, and with this data."""
        begun = _rebuilt(study, self.settings, self.space_origin)
        old = _binding(begun.settings.model_dump(mode="json"))
        new = _binding(study.settings.model_dump(mode="json"))
        keys = [key for key in new | old if old.get(key) != new.get(key)]
        if "recipe" in keys:
            return [f"recipe ({old['recipe']} before, {new['recipe']} now)"]
        found = []
        if self.origin and study.settings.grow_from:  # its content counts, so the model may have moved
            keys = [key for key in keys if key != "grow_from"]
            if self.origin != origin_digest(study.settings):
                found.append(f"the model in {study.settings.grow_from}, which grow_from names")
        found += [f"{key} ({old.get(key)} before, {new.get(key)} now)" for key in keys]
        if changed := _changed_dimensions(begun.space, study.space):
            found.append(f"the search space ({listing(changed)})")
        is_test_edited = self.test and test and self.test != test.fingerprint()
        is_edited = self.data != data.fingerprint() or is_test_edited
        if is_edited and not any(key.startswith("split.") for key in keys):
            found.append("the data (its rows, columns, targets or weights)")
        return found


def _rebuilt(study: StudyConfig, binding: Mapping[str, Any], origin: SpaceOrigin) -> StudyConfig:
    """`study` with nothing of its own but the settings that may change."""
    now = study.settings.model_dump()
    free = {key: value for key, value in (now | flatten(now)).items() if key in _MAY_CHANGE}
    bound = {key: value for key, value in _binding(binding).items() if not _is_retired(key)}
    settings = StudySettings.parse(merge(nest(free), nest(bound)), "the run's settings")
    space = Space.parse(origin.content, settings, origin.fixed, "the run's search space")
    return replace(study, settings=settings, space=space)


def _changed_dimensions(first: Space, second: Space) -> list[str]:
    old = first.distributions_by_name()
    new = second.distributions_by_name()
    return [name for name in sorted(old | new) if old.get(name) != new.get(name)]


def _is_retired(key: str) -> bool:
    section, _, name = key.partition(".")
    return section == "experimental" and name not in ExperimentalSettings.model_fields


def _given_digest(study: StudyConfig, unless: str | None = None) -> str:
    given = [
        layer
        if isinstance(layer, str)
        else {key: value for key, value in _binding(layer).items() if key != unless}
        for layer in study.given
    ]
    return hashlib.sha256(json.dumps(given, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _binding(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(settings)
    return {key: value for key, value in flat.items() if not {key, key.partition(".")[0]} & _MAY_CHANGE}
