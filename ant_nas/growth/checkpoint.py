"""An unfinished tree, or a candidate, in one safetensors file, which is replaced atomically."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ant_nas.common.errors import InputError
from ant_nas.common.files import write_file
from ant_nas.common.schema import Schema
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.splits import Splitter
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.history import CandidateRecord, History
from ant_nas.model.architecture import Architecture, weights_of
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.signature import Signature
from ant_nas.training.loop import TrainingState, place
from ant_nas.training.refining.refinement import Curve

H = TypeVar("H", bound=Schema)
_BEST = "best/"
_DEPENDENCE = {"groups": "validation.groups", "times": "validation.times"}
_LOG_PROBS = "log_probs"


@dataclass(frozen=True)
class Snapshot:
    tree: Tree
    history: History
    refinement: TrainingState | None = None
    """The refinement under way, if any. Its optimizer's moments are not kept; they rebuild in a few steps."""


class _Header(Schema):
    format: int = 1
    architecture: Architecture
    history: History
    fit: tuple[float, int, Curve] | None


def save(path: Path, snapshot: Snapshot) -> None:
    state = snapshot.refinement
    tensors = weights_of(snapshot.tree)
    if state:
        tensors |= {_BEST + name: tensor.cpu().contiguous() for name, tensor in state.best_weights.items()}
    header = _Header(
        architecture=Architecture.of(snapshot.tree.root),
        history=snapshot.history,
        fit=(state.progress, state.n_steps, tuple(state.curve)) if state else None,
    )
    _write(path, header, tensors)


def load(path: Path, preprocessing: Preprocessing) -> Snapshot:
    header, tensors = _read(path, _Header)
    best = {name.removeprefix(_BEST): tensors.pop(name) for name in list(tensors) if name.startswith(_BEST)}
    tree = Signature.of(preprocessing).restore(header.architecture, tensors)
    state = TrainingState(header.fit[0], header.fit[1], list(header.fit[2]), best) if header.fit else None
    return Snapshot(tree, header.history, state)


def save_candidate(path: Path, candidate: Candidate) -> None:
    tensors = {}
    if candidate.subtree is not None and candidate.log_probs is not None:
        tensors = weights_of(candidate.subtree) | {_LOG_PROBS: candidate.log_probs.cpu()}
        for name, key in _DEPENDENCE.items():
            if (values := getattr(candidate.splitter, name)) is not None:
                tensors[key] = torch.tensor(values)
    _write(path, candidate.record, tensors)


def load_candidate(path: Path, proposal: Proposal, tree: Tree) -> Candidate:
    """A candidate that another process has trained for `tree`."""
    record, tensors = _read(path, CandidateRecord)
    if record.nll is None:
        return Candidate(proposal, failure=record.failure)
    log_probs = tensors.pop(_LOG_PROBS)
    dependence: dict[str, Any] = {
        name: tensors.pop(key).numpy() for name, key in _DEPENDENCE.items() if key in tensors
    }
    with seeded(0):
        subtree = proposal.architecture.build(tree.leaves()[proposal.path].solver.in_shape, tree.likelihood)
    subtree.load_state_dict(tensors)
    place(subtree.eval(), tree.likelihood.spread.device)
    return Candidate(
        proposal, subtree, record.nll, log_probs, list(record.curve), splitter=Splitter(0, **dependence)
    )


def _write(path: Path, header: Schema, tensors: dict[str, Tensor]) -> None:
    text = header.model_dump_json()
    write_file(path, safetensors.torch.save(tensors, {"header": text, "sha256": _digest(text, tensors)}))


def _read(path: Path, kind: type[H]) -> tuple[H, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
        tensors = safetensors.torch.load(path.read_bytes())
        if _digest(metadata["header"], tensors) != metadata["sha256"]:
            raise ValueError("it does not match its checksum")
        return kind.model_validate_json(metadata["header"]), tensors
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The checkpoint {path} is damaged: {error}.") from error


def _digest(header: str, tensors: dict[str, Tensor]) -> str:
    return hashlib.sha256(header.encode() + safetensors.torch.save(tensors)).hexdigest()
