"""How far each of a table's columns pushed each answer. A base and the pushes add up to the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logsumexp, softmax
from torch import Tensor

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.knots import evaluate_term
from ant_nas.data.targets import Classes
from ant_nas.model.lowered.front_end import as_floats
from ant_nas.model.mixture import Inference, Mixture
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.packing import packed
from ant_nas.model.readable import is_readable, question_of, sum_of
from ant_nas.model.tree import Tree
from ant_nas.predictor.explaining.shapley import shapley_values
from ant_nas.predictor.scoring.evaluation import mean_expectation, scan


class Contributions(NamedTuple):
    """They are in a quantity's own units, or in the log-odds of a class against all the others."""

    base: np.ndarray
    """[N]"""
    pushes: np.ndarray
    """[N, the encoding's columns]"""


def is_exact(trees: Sequence[Tree]) -> bool:
    """The mean of several trees' probabilities is no sum of their terms."""
    return len(trees) == 1 and is_readable(trees[0].root)


@torch.no_grad()
def contributions_of(
    trees: Sequence[Tree], preprocessing: Preprocessing, rows: Rows, outputs: np.ndarray, inference: Inference
) -> Contributions:
    """`outputs` [N] has the number of the class, or of the target, to explain for each row."""
    (x,) = scan(trees, rows, lambda x, _: [x])
    if is_exact(trees):
        return _Reading(preprocessing, x.numpy(), outputs).along_paths(trees[0].root)
    encoding = preprocessing.inputs
    assert isinstance(encoding, TableEncoding)
    fast = [packed(tree).eval() for tree in trees]
    targets = preprocessing.targets

    def answer(mixed: Tensor, positions: Tensor) -> np.ndarray:
        wanted = outputs[positions.numpy()]
        mixtures = [tree(mixed, inference) for tree in fast]
        if isinstance(targets, Classes):
            mixture = Mixture.average(mixtures)
            log_probs = (mixture.log_reach.unsqueeze(2) + mixture.outputs.log_softmax(2)).logsumexp(1)
            return _log_odds(log_probs.double().numpy(), wanted)
        values = targets.decode(mean_expectation(fast, mixtures).numpy()).reshape(len(mixed), -1)
        return values[np.arange(len(values)), wanted]

    # Each number is at its mean, and each category is the mix of its values that training had.
    reference = rows.front_end(as_floats(encoding.center).unsqueeze(0))
    widths = [len(column.features) for column in encoding.columns]
    return Contributions(*shapley_values(answer, x, reference, widths))


@dataclass(frozen=True)
class _Reading:
    """Reads the pushes off a readable tree. Along a path they are those of Saabas (2014)."""

    preprocessing: Preprocessing
    x: np.ndarray
    outputs: np.ndarray

    def along_paths(self, root: Node) -> Contributions:
        """A question pushes by the change in the mean answer, and a term by how far it is from its mean."""
        encoding = self.preprocessing.inputs
        assert isinstance(encoding, TableEncoding)
        column_of = np.repeat(range(len(encoding.columns)), [len(each.features) for each in encoding.columns])
        base = _mean_outputs(root)
        total = Contributions(np.empty(len(self.x)), np.zeros((len(self.x), len(encoding.columns))))

        def descend(node: Node, here: np.ndarray, above: list[tuple[int, np.ndarray]]) -> None:
            if not len(here):
                return
            if isinstance(node, Branch):
                question = question_of(node)
                goes_right = evaluate_term(question, self.x[here]) > 0
                for child, rows in [(node.left, here[~goes_right]), (node.right, here[goes_right])]:
                    change = _mean_outputs(child) - _mean_outputs(node)
                    descend(child, rows, [*above, (question.features[0], change)])
                return
            of_questions = [np.broadcast_to(change, (len(here), len(base))) for _, change in above]
            changes = np.array([*of_questions, *self._of_terms(node, here)]).reshape(-1, len(here), len(base))
            total.base[here], slopes = self._linearised(base, base + changes.sum(0), self.outputs[here])
            features = [
                *(feature for feature, _ in above),
                *(term.features[0] for term in sum_of(node).terms),
            ]
            for feature, change in zip(features, changes, strict=True):
                total.pushes[here, column_of[feature]] += (change * slopes).sum(1)

        descend(root, np.arange(len(self.x)), [])
        return total

    def _of_terms(self, leaf: Node, here: np.ndarray) -> np.ndarray:
        """Return each term's change of the outputs, [terms, N, K]. At a bound, all are cut alike."""
        module = sum_of(leaf)
        weight, means, bounds = (
            each.double().numpy() for each in (module.weight, module.means, module.bounds)
        )
        x = self.x[here]
        values = np.array([evaluate_term(term, x) for term in module.terms]).reshape(
            module.n_terms, len(here)
        )
        changes = (values - means[:, None])[..., None] * weight.T[:, None]
        mean = _mean_outputs(leaf)
        unbounded = module.bias.double().numpy() + values.T @ weight.T
        wanted = unbounded.clip(*bounds) - mean
        summed = changes.sum(0)
        return changes * np.divide(wanted, summed, out=np.ones_like(wanted), where=summed != 0)

    def _linearised(
        self, base: np.ndarray, ends: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the base's answer [N], and slopes [N, K] that take it exactly to that of `ends` [N, K]."""
        is_wanted = wanted[:, None] == np.arange(len(base))
        targets = self.preprocessing.targets
        if not isinstance(targets, Classes):
            return (base * targets.scale + targets.center)[wanted], is_wanted * np.array(targets.scale)
        starts = np.broadcast_to(base, ends.shape)
        first, last = (
            is_wanted - softmax(np.where(is_wanted, -np.inf, each), axis=1) for each in (starts, ends)
        )
        # The log-odds are concave in the logits, so their rise lies between what the two gradients foretell.
        by_first, by_last = (((ends - starts) * slopes).sum(1) for slopes in (first, last))
        rise = _log_odds(ends, wanted) - _log_odds(starts, wanted)
        gap = by_first - by_last
        mix = np.divide(by_first - rise, gap, out=np.zeros_like(gap), where=gap > 0).clip(0, 1)
        return _log_odds(starts, wanted), first + mix[:, None] * (last - first)


def _mean_outputs(node: Node) -> np.ndarray:
    """Average over the training rows that came to a node."""
    modules = [sum_of(leaf) for leaf in node.leaves().values()]
    means = [(m.bias + m.weight @ m.means).clamp(*m.bounds).double().numpy() for m in modules]
    return np.average(means, axis=0, weights=[module.share.item() for module in modules])


def _log_odds(logits: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    is_wanted = wanted[:, None] == np.arange(logits.shape[1])
    return logits[is_wanted] - logsumexp(np.where(is_wanted, -np.inf, logits), axis=1)
