"""Running trees over a split."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.targets import Classes
from ant_nas.model.likelihoods import Categorical, Gaussian, Likelihood
from ant_nas.model.mixture import INFERENCE_MODES, Inference, Mixture
from ant_nas.model.modules.part import evaluating
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree

Scores = dict[str, float]
"""`nll`, and `error` or `mse`."""


def likelihood_for(preprocessing: Preprocessing) -> Likelihood:
    targets = preprocessing.targets
    return Categorical(len(targets.labels)) if isinstance(targets, Classes) else Gaussian(targets.scale)


def scan(
    trees: Sequence[Tree],
    rows: Rows,
    step: Callable[[Tensor, Tensor], Sequence[Tensor]],
    inference: Inference = "single",
) -> list[Tensor]:
    """Call `step(x, y)` on the rows chunk by chunk, in evaluation mode, and join what it returns."""
    width = (
        sum(len(tree.leaves()) * tree.likelihood.n_outputs for tree in trees) if inference == "multi" else 0
    )
    with ExitStack() as stack:
        for tree in trees:
            stack.enter_context(evaluating(tree))
        results = [step(rows.x(chunk), rows.y[chunk]) for chunk in rows.chunks(width)]
    return [torch.cat(pieces) for pieces in zip(*results, strict=True)]


def average(trees: Sequence[Tree], x: Tensor, inference: Inference) -> Mixture:
    return Mixture.average([tree(x, inference) for tree in trees])


def score(trees: Sequence[Tree], rows: Rows, inference: Inference) -> Scores:
    trees = [packed(tree) for tree in trees]
    likelihood = trees[0].likelihood

    def step(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        mixture = average(trees, x, inference)
        return mixture.log_prob(likelihood, y), likelihood.errors(mixture.expectation(likelihood), y)

    log_prob, errors = (values.cpu().double().mean().item() for values in scan(trees, rows, step, inference))
    return {"nll": -log_prob, likelihood.metric: errors}


def score_both(trees: Sequence[Tree], rows: Rows) -> dict[str, Scores]:
    if all(tree.depth == 0 for tree in trees):  # without routers the two modes are one computation
        scores = score(trees, rows, "single")
        return {inference: dict(scores) for inference in INFERENCE_MODES}
    return {inference: score(trees, rows, inference) for inference in INFERENCE_MODES}


def leaf_shares(tree: Tree, rows: Rows, inference: Inference = "single") -> list[float]:
    """The share of the rows that ends at each leaf, from left to right."""
    if tree.depth == 0:
        return [1.0]
    tree = packed(tree)
    if inference == "multi":
        return scan([tree], rows, lambda x, _: [tree(x).log_reach.exp()], inference)[0].mean(0).tolist()
    leaves = scan([tree], rows, lambda x, _: tree.root.route(x)[:1])[0]
    return (torch.bincount(leaves.cpu(), minlength=len(tree.leaves())).double() / len(rows)).tolist()
