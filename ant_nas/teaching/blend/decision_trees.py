"""The trees that LightGBM and scikit-learn have fitted, as one module of tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ant_nas.model.modules.forests import Trees

_NEVER = np.finfo(np.float32).max


class DecisionTree(NamedTuple):
    """The nodes of one tree, with the root first. A row goes left if its feature is at most the threshold."""

    lefts: np.ndarray
    """It is negative at a leaf."""
    rights: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray
    """[nodes, K]. Only the leaves' count."""


def summed(trees: Sequence[DecisionTree], n_features: int, *, votes: bool) -> tuple[dict[str, Any], Trees]:
    """Return the module that adds the trees' values, and the options that rebuild it."""
    sizes = np.array([len(tree.lefts) for tree in trees])
    starts = sizes.cumsum() - sizes
    lefts, rights, features, thresholds, values = map(np.concatenate, zip(*trees, strict=True))
    is_leaf = lefts < 0

    # The roots come first, and then the two children of each branch, in the order of their parents.
    offsets = np.repeat(starts, sizes)
    children = np.stack([lefts + offsets, rights + offsets], axis=1)[~is_leaf]
    order = np.concatenate([starts, children.ravel()])
    place = np.empty_like(order)
    place[order] = np.arange(len(order))

    answers, answer_of_leaf = _distinct_rows(values[is_leaf])
    answer_of = np.zeros(len(order), np.int64)
    answer_of[is_leaf] = answer_of_leaf
    by_node = {
        "features": np.where(is_leaf, 0, features),
        "thresholds": np.where(is_leaf, _NEVER, _rounded_down(thresholds)),
        "lefts": np.where(is_leaf, place, place[np.where(is_leaf, 0, lefts + offsets)]),
        "answer_of": answer_of,
    }
    weights = {name: each[order] for name, each in by_node.items()}
    weights |= {"roots": np.arange(len(trees)), "answers": answers}
    options: dict[str, Any] = {"trees": len(trees), "nodes": len(order), "answers": len(answers)}
    options["votes"] = votes
    module = Trees(n_features, values.shape[1], **options)
    module.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()})
    return options, module


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """Return float32 thresholds that part float32 features as these double ones do."""
    nearest = thresholds.clip(-_NEVER, _NEVER).astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, -_NEVER), nearest)


def _distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return them, and each row's place among them. Sorting one random mixture is far faster than rows."""
    mixtures = values @ np.random.default_rng(0).random(values.shape[1])
    _, firsts, places = np.unique(mixtures, return_index=True, return_inverse=True)
    return values[firsts], places
