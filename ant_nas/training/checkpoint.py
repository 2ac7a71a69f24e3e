"""An unfinished tree in one safetensors file, which is replaced atomically."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ant_nas.common.errors import InputError
from ant_nas.common.files import write_file
from ant_nas.common.schema import Schema
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.architecture import Architecture, weights_of
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.training.history import Curve, History
from ant_nas.training.loop import Fit

_BEST = "best/"


@dataclass(frozen=True)
class Snapshot:
    tree: Tree
    history: History
    fit: Fit | None = None
    """The refinement under way, if any. Its optimizer's moments are not kept; they rebuild in a few steps."""


class _Header(Schema):
    format: int = 1
    architecture: Architecture
    history: History
    fit: tuple[float, int, Curve] | None


def save(path: Path, snapshot: Snapshot) -> None:
    fit, tensors = snapshot.fit, weights_of(snapshot.tree)
    if fit:
        tensors |= {_BEST + name: tensor.cpu().contiguous() for name, tensor in fit.best_weights.items()}
    header = _Header(
        architecture=Architecture.of(snapshot.tree.root),
        history=snapshot.history,
        fit=(fit.progress, fit.n_steps, tuple(fit.curve)) if fit else None,
    ).model_dump_json()
    write_file(path, safetensors.torch.save(tensors, {"header": header, "sha256": _digest(header, tensors)}))


def load(path: Path, preprocessing: Preprocessing) -> Snapshot:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
        tensors = safetensors.torch.load(path.read_bytes())
        if _digest(metadata["header"], tensors) != metadata["sha256"]:
            raise ValueError("it does not match its checksum")
        header = _Header.model_validate_json(metadata["header"])
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The checkpoint {path} is damaged: {error}.") from error
    best = {name.removeprefix(_BEST): tensors.pop(name) for name in list(tensors) if name.startswith(_BEST)}
    tree = header.architecture.restore(preprocessing.inputs.shape, likelihood_for(preprocessing), tensors)
    fit = Fit(header.fit[0], header.fit[1], list(header.fit[2]), best) if header.fit else None
    return Snapshot(tree, header.history, fit)


def _digest(header: str, tensors: dict[str, Tensor]) -> str:
    return hashlib.sha256(header.encode() + safetensors.torch.save(tensors)).hexdigest()
