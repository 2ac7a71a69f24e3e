"""A model as plain data: a manifest, and the bytes of its weights."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import safetensors.torch
from pydantic import Field

from ant_nas.common.errors import InputError, listing
from ant_nas.common.schema import Schema
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.architecture import Architecture, weights_of
from ant_nas.model.modules import registry
from ant_nas.model.modules.part import Part
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import seeded, torch_defaults
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for

FORMAT = 1


@dataclass(frozen=True)
class Member:
    """One tree of a model."""

    tree: Tree
    shares: Sequence[float]
    """The share of the validation rows that ended at each leaf."""


class _StoredTree(Schema):
    architecture: Architecture
    shares: tuple[float, ...]
    precision: Precision = "float32"


class UserModule(Schema):
    role: registry.Role
    name: str
    provider: str

    @property
    def is_registered(self) -> bool:
        return self.name in registry.names(self.role)


class Manifest(Schema):
    """The content of `model.json`."""

    format: int
    weights: str = Field(pattern=r"^[\w-]+\.safetensors$")
    sha256: str
    user_modules: tuple[UserModule, ...]
    preprocessing: Preprocessing
    trees: tuple[_StoredTree, ...] = Field(min_length=1)

    def describes(self, weights: bytes) -> bool:
        return hashlib.sha256(weights).hexdigest() == self.sha256


def modules_in(members: Sequence[Member]) -> list[tuple[registry.Role, str]]:
    parts = (module for member in members for module in member.tree.modules() if isinstance(module, Part))
    return sorted({(part.role, part.spec.name) for part in parts})


def serialize(members: Sequence[Member], preprocessing: Preprocessing) -> tuple[Manifest, bytes]:
    tensors = {
        f"{n}.{key}": tensor
        for n, member in enumerate(members)
        for key, tensor in weights_of(member.tree).items()
    }
    weights = safetensors.torch.save(tensors)
    digest = hashlib.sha256(weights).hexdigest()
    manifest = Manifest(
        format=FORMAT,
        weights=f"weights-{digest[:8]}.safetensors",
        sha256=digest,
        user_modules=tuple(
            UserModule(role=role, name=name, provider=provider)
            for role, name in modules_in(members)
            if (provider := registry.provider(role, name))
        ),
        preprocessing=preprocessing,
        trees=tuple(
            _StoredTree(
                architecture=Architecture.of(member.tree.root),
                shares=tuple(member.shares),
                precision=member.tree.root.precision,
            )
            for member in members
        ),
    )
    return manifest, weights


@torch_defaults()
def deserialize(manifest: Manifest, weights: bytes, source: object) -> list[Member]:
    """`source` is what errors call the manifest."""
    if absent := [module for module in manifest.user_modules if not module.is_registered]:
        modules = listing(f"the {module.role} {module.name!r} from {module.provider}" for module in absent)
        raise InputError(
            f"{source} uses {modules}. Import the code that registers it before loading; on the command "
            "line, add --plugin MODULE_OR_FILE."
        )
    tensors = safetensors.torch.load(weights)
    shape = manifest.preprocessing.inputs.shape
    members = []
    for n, stored in enumerate(manifest.trees):
        prefix = f"{n}."
        own = {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
        try:
            with seeded(0):
                tree = stored.architecture.restore(shape, likelihood_for(manifest.preprocessing), own)
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        tree.root.set_precision(stored.precision)
        members.append(Member(tree, stored.shares))
    return members


def parse_manifest(text: str | bytes, source: object) -> Manifest:
    try:
        content = json.loads(text)
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{source} is damaged: {error!r}") from None
    if version > FORMAT:
        raise InputError(
            f"{source} has format {version}, which is newer than this ant-nas reads. Upgrade ant-nas."
        )
    return Manifest.parse(content, f"{source} is damaged")
