"""What must stay the same for a run to be resumed."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ant_nas.common.errors import listing
from ant_nas.data.dataset import Dataset
from ant_nas.search.nesting import flatten, merge, nest
from ant_nas.search.space import Space
from ant_nas.search.study_file import Study, StudySettings

_MAY_CHANGE = {
    *("description", "extends", "plugins", "recipes", "space", "data"),
    *("time", "trials", "seed", "ensemble", "growth.cache_mb"),
    *(f"experimental.{key}_share" for key in ("trial", "final")),
    *(f"experimental.{key}_seconds" for key in ("checkpoint", "compile", "grace", "outage")),
}
"""These do not change what a trial's value means. The data is compared by content, not by path."""


def describe(study: Study, data: Dataset) -> dict[str, Any]:
    given = [layer if isinstance(layer, str) else _binding(layer) for layer in study.given]
    return {
        "given": hashlib.sha256(json.dumps(given, sort_keys=True, default=str).encode()).hexdigest()[:16],
        "settings": _binding(study.settings.model_dump(mode="json")),
        "space": study.space.describe(),
        "space_origin": study.space.origin,
        "data": data.fingerprint(),
    }


def as_begun(stored: Mapping[str, Any], study: Study, data: Dataset) -> Study:
    """If the user gives what they gave before, a run keeps the defaults of the release that began it."""
    wanted = describe(study, data)
    if stored["given"] != wanted["given"] or not differences(stored, wanted):
        return study
    now, then = study.settings.model_dump(), nest(stored["settings"])
    then["experimental"] = {key: v for key, v in then["experimental"].items() if key in now["experimental"]}
    settings = StudySettings.parse(merge(now, then) | {"modules": then["modules"]}, "the run's settings")
    space = Space.parse(settings=settings, source="the run's search space", **stored["space_origin"])
    return replace(study, settings=settings, space=space)


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """In words. Only keys that both have are compared, so a release can add keys and still resume."""
    old, new = stored["settings"], wanted["settings"]
    keys = [key for key in new if key in old and old[key] != new[key]]
    keys += [key for key in sorted(old.keys() ^ new.keys()) if key.startswith("modules.")]
    if "recipe" in keys:
        return [f"recipe ({old['recipe']} before, {new['recipe']} now)"]
    found = [f"{key} ({old.get(key)} before, {new.get(key)} now)" for key in keys]
    names = sorted(stored["space"].keys() | wanted["space"].keys())
    if changed := [name for name in names if stored["space"].get(name) != wanted["space"].get(name)]:
        found.append(f"the search space ({listing(changed)})")
    if stored["data"] != wanted["data"] and not any(key.startswith("split.") for key in keys):
        found.append("the data (its rows, columns or targets)")
    return found


def _binding(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(settings)
    return {key: value for key, value in flat.items() if not {key, key.partition(".")[0]} & _MAY_CHANGE}
