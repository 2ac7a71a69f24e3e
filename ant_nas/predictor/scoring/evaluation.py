"""Running trees over a split."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Tensor

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.targets import Classes
from ant_nas.model.likelihoods import Categorical, CompressedGaussian, Gaussian, Likelihood
from ant_nas.model.mixture import INFERENCE_MODES, Inference, Mixture
from ant_nas.model.modules.part import evaluating
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.metrics import METRICS, Metric, Scores, measure
from ant_nas.predictor.scoring.predictions import Predictions, Thresholds

_LEAST_PROBABILITY = 1e-8
_LEAST_VARIANCE = 1e-10


def likelihood_for(preprocessing: Preprocessing) -> Likelihood:
    targets = preprocessing.targets
    if isinstance(targets, Classes):
        return Categorical(len(targets.labels), targets.positive)
    likelihood = Gaussian(targets.scale, targets.center)
    if compression := targets.compression:
        likelihood = CompressedGaussian(
            targets.scale[0], targets.center[0], compression.knee, compression.limits
        )
    likelihood.floors = tuple(targets.least_answers)
    return likelihood


def thresholds_of(trees: Sequence[Tree]) -> Thresholds:
    """An ensemble's are the mean of its trees', as its probabilities are."""
    found = [tree.likelihood.thresholds for tree in trees if isinstance(tree.likelihood, Categorical)]
    tuned = [thresholds for thresholds in found if thresholds]
    return tuple(map(statistics.fmean, zip(*tuned, strict=True))) if tuned else None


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


def mean_expectation(trees: Sequence[Tree], mixtures: Sequence[Mixture]) -> Tensor:
    """Class probabilities or standardised means. Each tree's likelihood reads its own mixture."""
    pairs = zip(trees, mixtures, strict=True)
    return torch.stack([mixture.expectation(tree.likelihood) for tree, mixture in pairs]).mean(0)


def predictions_of(trees: Sequence[Tree], rows: Rows, inference: Inference) -> Predictions:
    trees = [packed(tree) for tree in trees]
    likelihood = trees[0].likelihood

    def step(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        mixtures = [tree(x, inference) for tree in trees]
        return mean_expectation(trees, mixtures), Mixture.average(mixtures).log_prob(likelihood, y)

    predictions = Predictions.of(likelihood, rows, *scan(trees, rows, step, inference))
    return replace(predictions, thresholds=thresholds_of(trees))


def predictions_of_targets(likelihood: Likelihood, rows: Rows, targets: Tensor) -> Predictions:
    """From soft targets, such as a teacher gives."""
    if rows.y.is_floating_point():
        mean, variance = targets.chunk(2, dim=1)
        outputs = torch.cat([mean, variance.clamp(min=_LEAST_VARIANCE).log()], dim=1)
    else:
        outputs = targets.clamp(min=_LEAST_PROBABILITY).log()
    log_probs = likelihood.log_prob(outputs.unsqueeze(1), rows.y)[:, 0]
    return Predictions.of(likelihood, rows, likelihood.expectation(outputs), log_probs)


def score(trees: Sequence[Tree], rows: Rows, inference: Inference) -> Scores:
    """Only `nll`, and `error` or `mse`, which are cheap enough to take during training."""
    predictions = predictions_of(trees, rows, inference)
    return {name: METRICS[name](predictions) for name in ("nll", trees[0].likelihood.metric)}


def predictions_of_both(trees: Sequence[Tree], rows: Rows) -> dict[str, Predictions]:
    """By inference mode. Without routers the two are one object."""
    if all(tree.depth == 0 for tree in trees):
        return dict.fromkeys(INFERENCE_MODES, predictions_of(trees, rows, "single"))
    return {mode: predictions_of(trees, rows, mode) for mode in INFERENCE_MODES}


def measure_both(predictions: Mapping[str, Predictions], chosen: Metric | None = None) -> dict[str, Scores]:
    single = measure(predictions["single"], chosen)
    are_one = predictions["multi"] is predictions["single"]
    return {"multi": dict(single) if are_one else measure(predictions["multi"], chosen), "single": single}


def score_both(trees: Sequence[Tree], rows: Rows, chosen: Metric | None = None) -> dict[str, Scores]:
    """All the metrics, and the `chosen` one, in both inference modes."""
    return measure_both(predictions_of_both(trees, rows), chosen)


def leaf_shares(
    tree: Tree, rows: Rows, inference: Inference = "single", *, weighted: bool = False
) -> list[float]:
    """The share of the rows, or of their weight, that ends at each leaf, from left to right."""
    if tree.depth == 0:
        return [1.0]
    tree = packed(tree)
    weights = (
        rows.relative_weights().cpu().double() if weighted else torch.ones(len(rows), dtype=torch.float64)
    )
    if inference == "multi":
        reach = scan([tree], rows, lambda x, _: [tree(x).log_reach.exp()], inference)[0]
        return (weights @ reach.cpu().double() / len(rows)).tolist()
    leaves = scan([tree], rows, lambda x, _: tree.root.route(x)[:1])[0]
    return (torch.bincount(leaves.cpu(), weights, minlength=len(tree.leaves())) / len(rows)).tolist()
