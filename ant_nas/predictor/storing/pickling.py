"""A model's state in a pickle: the saved format, so that a pickle names no private class."""

import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.modules import registry
from ant_nas.predictor.storing.serialization import Member, deserialize, parse_manifest, serialize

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
    manifest = parse_manifest(state["manifest"], _SOURCE)
    registry.restore(
        (module.role, module.name, pickle.loads(factory))
        for module in manifest.user_modules
        if not module.is_registered and (factory := state["factories"][module.role, module.name])
    )
    return deserialize(manifest, state["weights"], _SOURCE), manifest.preprocessing


def _pickled(factory: registry.Factory) -> bytes | None:
    """None for a function that refers to something like an open file. Its module must then be imported."""
    try:
        return cloudpickle.dumps(factory)
    except (TypeError, pickle.PicklingError):
        return None
