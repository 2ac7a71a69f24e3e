"""A model on disk: `model.json` and the safetensors file that it names. Nothing is pickled."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from pydantic import Field

from ant_nas.common.errors import InputError, listing
from ant_nas.common.files import write_file, write_json
from ant_nas.common.schema import Schema
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model import registry
from ant_nas.model.architecture import Architecture, weights_of
from ant_nas.model.part import Part
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for

FORMAT = 1
MANIFEST = "model.json"


@dataclass(frozen=True)
class Member:
    tree: Tree
    shares: Sequence[float]
    """The share of the validation rows that ended at each leaf."""


class _StoredTree(Schema):
    architecture: Architecture
    shares: tuple[float, ...]


class _UserModule(Schema):
    role: registry.Role
    name: str
    provider: str


class _Manifest(Schema):
    format: int
    weights: str = Field(pattern=r"^[\w-]+\.safetensors$")
    sha256: str
    user_modules: tuple[_UserModule, ...]
    preprocessing: Preprocessing
    trees: tuple[_StoredTree, ...] = Field(min_length=1)


def save(folder: Path, members: Sequence[Member], preprocessing: Preprocessing) -> None:
    """The weights get a new name and the manifest is replaced last, so the folder is whole at all times."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, but a model is saved as a folder.")
    weights = {
        f"{n}.{key}": t for n, member in enumerate(members) for key, t in weights_of(member.tree).items()
    }
    content = safetensors.torch.save(weights)
    digest = hashlib.sha256(content).hexdigest()
    used = {(p.role, p.spec.name) for member in members for p in member.tree.modules() if isinstance(p, Part)}
    manifest = _Manifest(
        format=FORMAT,
        weights=f"weights-{digest[:8]}.safetensors",
        sha256=digest,
        user_modules=tuple(
            _UserModule(role=role, name=name, provider=provider)
            for role, name in sorted(used)
            if (provider := registry.provider(role, name))
        ),
        preprocessing=preprocessing,
        trees=tuple(
            _StoredTree(architecture=Architecture.of(m.tree.root), shares=tuple(m.shares)) for m in members
        ),
    )
    write_file(folder / manifest.weights, content)
    write_json(folder / MANIFEST, manifest.model_dump(mode="json", exclude_none=True))
    for old in folder.glob("weights-????????.safetensors"):
        if old.name != manifest.weights:
            old.unlink(missing_ok=True)


def load(path: Path) -> tuple[list[Member], Preprocessing]:
    """Open a model's folder, or the best model of a run's folder."""
    folder = find(path)
    manifest = _read_manifest(folder / MANIFEST)
    if absent := [m for m in manifest.user_modules if m.name not in registry.names(m.role)]:
        modules = listing(f"the {m.role} {m.name!r} from {m.provider}" for m in absent)
        raise InputError(
            f"{folder} uses {modules}. Import the code that registers it before loading; on the command "
            "line, add --plugin MODULE_OR_FILE."
        )
    try:
        content = (folder / manifest.weights).read_bytes()
    except FileNotFoundError:
        raise InputError(f"{folder} is incomplete: {manifest.weights} is missing.") from None
    if hashlib.sha256(content).hexdigest() != manifest.sha256:
        raise InputError(
            f"{folder / manifest.weights} is damaged: it does not match its checksum. Copy it again."
        )
    weights, preprocessing, members = safetensors.torch.load(content), manifest.preprocessing, []
    for n, stored in enumerate(manifest.trees):
        own = {key.removeprefix(f"{n}."): t for key, t in weights.items() if key.startswith(f"{n}.")}
        try:
            with torch.random.fork_rng(devices=[]):
                tree = stored.architecture.restore(
                    preprocessing.inputs.shape, likelihood_for(preprocessing), own
                )
        except InputError as error:
            raise InputError(f"{folder / MANIFEST}: {error}") from error
        members.append(Member(tree, stored.shares))
    return members, preprocessing


def find(path: Path) -> Path:
    for folder in (path.parent if path.name == MANIFEST else path, path / "best"):
        if (folder / MANIFEST).is_file():
            return folder
    reason = f"has no {MANIFEST}" if path.exists() else "does not exist"
    raise InputError(f"{path} {reason}. Give a model's folder, such as runs/NAME/best.")


def _read_manifest(path: Path) -> _Manifest:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, which is newer than this ant-nas reads. Upgrade ant-nas."
        )
    return _Manifest.parse(content, f"{path} is damaged")
