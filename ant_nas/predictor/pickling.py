"""A model's state in a pickle: the saved format, so that a pickle names no private class."""

import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.modules import registry
from ant_nas.predictor.serialization import Member, deserialize, modules_in, parse_manifest, serialize

_SOURCE = "The pickled model"


def state_of(members: Sequence[Member], preprocessing: Preprocessing) -> dict[str, Any]:
    """Users' modules travel with the model, for a process that has not registered them."""
    manifest, weights = serialize(members, preprocessing)
    factories = {
        (module.role, module.name): _pickled(registry.factory(module.role, module.name))
        for module in manifest.user_modules
    }
    return {"manifest": manifest.model_dump_json(), "weights": weights, "factories": factories}


def restore(state: dict[str, Any]) -> tuple[list[Member], Preprocessing]:
    if "manifest" not in state:
        return _restore_objects(state["_members"], state["_preprocessing"])
    manifest = parse_manifest(state["manifest"], _SOURCE)
    registry.restore(
        (module.role, module.name, pickle.loads(factory))
        for module in manifest.user_modules
        if not module.is_registered and (factory := state["factories"][module.role, module.name])
    )
    return deserialize(manifest, state["weights"], _SOURCE), manifest.preprocessing


def _restore_objects(
    members: list[Member], preprocessing: Preprocessing
) -> tuple[list[Member], Preprocessing]:
    """The first release pickled its objects. Building them again gives them what they have gained since."""
    preprocessing = Preprocessing.model_validate(preprocessing.model_dump(warnings=False))
    if all(name in registry.names(role) for role, name in modules_in(members)):
        members = deserialize(*serialize(members, preprocessing), _SOURCE)
    return members, preprocessing


def _pickled(factory: registry.Factory) -> bytes | None:
    """None for a function that refers to something like an open file. Its module must then be imported."""
    try:
        return cloudpickle.dumps(factory)
    except (TypeError, pickle.PicklingError):
        return None
