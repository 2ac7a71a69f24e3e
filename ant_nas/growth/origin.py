"""A saved tree as the start of further growth."""

from pathlib import Path

import torch

from ant_nas.common.errors import InputError
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.units import standardised
from ant_nas.data.targets import Classes
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.part import Part
from ant_nas.model.readable import is_readable
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.signature import Signature
from ant_nas.predictor.storing import store


def load_saved(path: str) -> tuple[Tree, Preprocessing]:
    try:
        members, preprocessing = store.load(Path(path).expanduser())
    except InputError as error:
        raise InputError(f"grow_from: {error}") from None
    if len(members) > 1:
        raise InputError(f"grow_from: {path} is an ensemble. Give one tree, from the run's models/ folder.")
    (member,) = members
    if member.before_refit:  # or growth would validate on rows that the tree has been trained on
        member.tree.load_state_dict(member.before_refit)
    return member.tree, standardised(preprocessing)


def origin_digest(settings: TreeSettings) -> str | None:
    """What tells the model that `grow_from` names from any other, wherever it lies."""
    if settings.grow_from is None:
        return None
    return store.read_manifest(store.find(Path(settings.grow_from).expanduser())).sha256


def load_origin(settings: TreeSettings, preprocessing: Preprocessing) -> Tree | None:
    """The tree that `grow_from` names, with an output for each of the classes that there are now."""
    if settings.grow_from is None:
        return None
    tree, before = load_saved(settings.grow_from)
    if is_readable(tree.root) != settings.is_readable:
        remedy = "Leave --max-terms out" if settings.is_readable else "Give --max-terms too"
        raise InputError(f"grow_from: a readable tree and a network cannot grow from each other. {remedy}.")
    if isinstance(before.targets, Classes) and isinstance(preprocessing.targets, Classes):
        positions = [preprocessing.targets.labels.index(label) for label in before.targets.labels]
        tree = _with_classes(tree, positions, preprocessing)
    return tree


def _with_classes(old: Tree, positions: list[int], preprocessing: Preprocessing) -> Tree:
    """Old class n becomes class `positions[n]`. A new class starts as a new solver would have it."""
    with seeded(0):
        tree = Signature.of(preprocessing).new_tree(Architecture.of(old.root))
    pairs = zip(*([m for m in each.modules() if isinstance(m, Part)] for each in (old, tree)), strict=True)
    for source, part in pairs:
        for saved, tensor in zip(source.state_dict().values(), part.state_dict().values(), strict=True):
            axes = [n for n in range(tensor.ndim) if tensor.shape[n] != saved.shape[n]]
            if not axes:
                tensor.copy_(saved)
            elif len(axes) == 1 and saved.shape[axes[0]] == len(positions):
                tensor.index_copy_(axes[0], torch.tensor(positions), saved)
    return tree.eval()
