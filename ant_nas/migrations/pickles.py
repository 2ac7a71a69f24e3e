"""Pickles of format 1, which hold a model's objects instead of its saved form."""

from typing import Any

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.modules import registry
from ant_nas.predictor.storing.serialization import Member, deserialize, modules_in, serialize


def holds_objects(state: dict[str, Any]) -> bool:
    return "manifest" not in state


def rebuilt_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """Build the objects again, which gives them what they have gained since. That needs all their modules."""
    preprocessing = Preprocessing.model_validate(state["_preprocessing"].model_dump(warnings=False))
    members = [Member(**vars(member)) for member in state["_members"]]
    if all(name in registry.names(role) for role, name in modules_in(members)):
        members = deserialize(*serialize(members, preprocessing), "The pickled model")
    return state | {"_members": members, "_preprocessing": preprocessing}
