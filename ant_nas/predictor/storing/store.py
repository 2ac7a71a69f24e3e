"""A model on disk: `model.json` and the safetensors file that it names. Nothing is pickled."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.common.files import json_object_in, refuse_to_replace, write_file, write_json
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.predictor.storing.serialization import (
    Manifest,
    Member,
    deserialize,
    parse_manifest,
    serialize,
    weights_name,
)

MANIFEST = "model.json"
_OPENING = b'{"format":0,"weights":"weights-'
_REMEDY = "save the model in another folder"


def save(folder: Path, members: Sequence[Member], preprocessing: Preprocessing) -> None:
    write(folder, *serialize(members, preprocessing))


def write(folder: Path, manifest: Manifest, weights: bytes) -> None:
    """The weights get a new name and the manifest is replaced last, so the folder is whole at all times.

    Of what the folder holds, only an earlier manifest and the weights that it describes are removed.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file, but a model is saved as a folder.")
    earlier = replaceable_manifest(folder, _REMEDY)
    if earlier is None or earlier.weights != manifest.weights:
        refuse_to_replace(
            folder / manifest.weights, _REMEDY, is_own=lambda path: path.read_bytes() == weights
        )
    write_file(folder / manifest.weights, weights)
    write_json(folder / MANIFEST, manifest.model_dump(mode="json"))
    if earlier and earlier.weights != manifest.weights:
        with suppress(FileNotFoundError):
            if earlier.describes((folder / earlier.weights).read_bytes()):
                (folder / earlier.weights).unlink()


def amend(folder: Path, **scores: Any) -> None:
    """Give all the trees of a saved model these scores. Its weights, and so its digest, stay."""
    manifest = read_manifest(folder)
    trees = tuple(tree.model_copy(update=scores) for tree in manifest.trees)
    write_json(folder / MANIFEST, manifest.model_copy(update={"trees": trees}).model_dump(mode="json"))


def load(path: Path) -> tuple[list[Member], Preprocessing]:
    """Open a model's folder, or the best model of a run's folder."""
    folder = find(path)
    manifest, weights = read_checked(folder)
    return deserialize(manifest, weights, folder / MANIFEST), manifest.preprocessing


def read_checked(folder: Path) -> tuple[Manifest, bytes]:
    """A model's two files, if they are whole. This is quick, unlike building a deep tree from them."""
    manifest = read_manifest(folder)
    try:
        weights = (folder / manifest.weights).read_bytes()
    except FileNotFoundError:
        raise InputError(f"{folder} is incomplete: {manifest.weights} is missing.") from None
    if not manifest.describes(weights):
        raise InputError(
            f"{folder / manifest.weights} is damaged: it does not match its checksum. Copy it again."
        )
    return manifest, weights


def find(path: Path) -> Path:
    for folder in (path.parent if path.name == MANIFEST else path, path / "best"):
        if (folder / MANIFEST).is_file():
            return folder
    reason = f"has no {MANIFEST}" if path.exists() else "does not exist"
    raise InputError(f"{path} {reason}. Give a model's folder, such as runs/NAME/best.")


def read_manifest(folder: Path) -> Manifest:
    return parse_manifest((folder / MANIFEST).read_bytes(), folder / MANIFEST)


def has_seen_all(folder: Path) -> bool:
    """Tell whether a folder holds a model that was refitted on all its rows, and so cannot be tested."""
    with suppress(InputError, OSError):
        return read_manifest(folder).has_seen_all
    return False


def replaceable_manifest(folder: Path, remedy: str) -> Manifest | None:
    """The folder's manifest, if it has one. Other programs write a model.json too, and that is refused."""
    with suppress(InputError, OSError):
        return read_manifest(folder)
    refuse_to_replace(folder / MANIFEST, remedy, is_own=_is_cut_short)
    return None


def _is_cut_short(path: Path) -> bool:
    """Tell whether a file begins as a manifest does, and is no longer JSON.

    A power cut can leave too little of it to tell by, or only zeros. The weights beside it then show.
    """
    text = b"".join(path.read_bytes().rstrip(b"\0").split())
    opening = re.sub(rb"\d+", b"0", text[: 2 * len(_OPENING)])
    if _OPENING.startswith(opening):
        return any(path.parent.glob(weights_name("*")))
    return opening.startswith(_OPENING) and not json_object_in(path)
