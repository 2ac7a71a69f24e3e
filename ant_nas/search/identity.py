"""What must stay the same for a run to be resumed."""

from collections.abc import Mapping
from typing import Any

from ant_nas.common.errors import listing
from ant_nas.data.dataset import Dataset
from ant_nas.search.nesting import flatten
from ant_nas.search.study_file import Study

_MAY_CHANGE: dict[str, Any] = {
    **dict.fromkeys(["description", "extends", "plugins", "recipes", "space", "data"], True),
    **dict.fromkeys(["time", "trials", "seed", "ensemble"], True),
    "growth": {"cache_mb"},
    "experimental": {"trial_share", "final_share", "checkpoint_seconds", "grace_seconds", "outage_seconds"},
}
"""These do not change what a trial's value means. The data is compared by content, not by path."""


def describe(study: Study, data: Dataset) -> dict[str, Any]:
    return {
        "settings": flatten(study.settings.model_dump(mode="json", exclude=_MAY_CHANGE)),
        "space": study.space.describe(),
        "data": data.fingerprint(),
    }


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
