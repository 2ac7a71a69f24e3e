"""A readable tree's refinement: better questions and terms, and then the round numbers that are shipped."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from ant_nas.common.budget import Budget
from ant_nas.data.rows import Rows
from ant_nas.data.tables.knots import evaluate_term
from ant_nas.model.likelihoods import Categorical, Gaussian
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath
from ant_nas.model.readable import question_of, sum_of
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import scan
from ant_nas.training.terms.formulas import Formula, values_of
from ant_nas.training.terms.losses import SquaredError
from ant_nas.training.terms.nodes import built, formula_of, outputs_of, samples_at, set_formula, set_question
from ant_nas.training.terms.questions import best_questions
from ant_nas.training.terms.rounding import rounded
from ant_nas.training.terms.task import MIN_LEAF_ROWS, Task
from ant_nas.training.terms.vocabulary import Sample

_TEMPERATURES = (0.5, 4.0)
_LEAST_GAIN = 1.0
"""In nats. By Akaike's criterion, one parameter gains so much by chance."""
_PRIOR_ROWS = 20.0
"""A leaf's variance is drawn to the tree's, as if by so many rows."""


def alternate(tree: Tree, task: Task, budget: Budget) -> None:
    """Give each node the best question or terms for the others as they are, from the root down.

    This is tree alternating optimisation (Carreira-Perpiñán and Tavallali, 2018). No leaf gets more terms
    than it has, so the caps still hold.
    """
    for path, node, sample in samples_at(tree.root, task.sample):
        if isinstance(node, Branch):
            if budget.left > 0:
                _improve_question(node, sample, task)
        elif len(sample):
            old = formula_of(node)
            tree.graft(path, built(task.formula(sample, len(old.terms), old), tree, task))


def _improve_question(branch: Branch, sample: Sample, task: Task) -> None:
    left, right = (
        task.loss(outputs_of(side, sample.inputs), sample.targets)[0] * sample.weights
        for side in (branch.left, branch.right)
    )
    standing = np.where(evaluate_term(question_of(branch), sample.inputs) > 0, right, left).sum()
    found = best_questions(sample, np.column_stack([left, right]), _saved, MIN_LEAF_ROWS)
    if found and found[0][0] + standing > task.penalty:
        set_question(branch, found[0][1])


def _saved(of_left: np.ndarray, of_right: np.ndarray) -> np.ndarray:
    return -of_left[..., 0] - of_right[..., 1]


def prune(tree: Tree, task: Task) -> list[NodePath]:
    """Cut the nodes that a changed question above them has left almost without rows."""
    cuts = []
    while starved := [
        path
        for path, _, sample in samples_at(tree.root, task.sample)
        if path and sample.weights.sum() < MIN_LEAF_ROWS / 2
    ]:
        tree.cut(starved[0])
        cuts.append(starved[0])
    return cuts


def finish(tree: Tree, task: Task, held_out: Rows) -> None:
    """Calibrate a classifier, round every formula, and drop the terms that are rounded to nothing."""
    temperature = _temperature(tree, held_out) if isinstance(tree.likelihood, Categorical) else 1.0
    for path, node, sample in list(samples_at(tree.root, task.sample)):
        if isinstance(node, Leaf):
            formula = rounded(formula_of(node).cooled(temperature), sample, task.units).without_zeros()
            leaf = built(_by_size(formula, sample), tree, task)
            sum_of(leaf).temperature.fill_(temperature)
            _describe_rows(leaf, sample, task)
            if isinstance(tree.likelihood, Gaussian):
                _fit_variance(leaf, sample, task)
            tree.graft(path, leaf)


def solve_again(tree: Tree, task: Task) -> None:
    """Fit each leaf to other rows. The questions stay, and so does the number of each leaf's terms."""
    for _, leaf, sample in samples_at(tree.root, task.sample):
        if not isinstance(leaf, Leaf) or sample.weights.sum() < MIN_LEAF_ROWS / 2:
            continue
        old = formula_of(leaf)
        formula = replace(task, penalty=0).formula(sample, len(old.terms), old)
        if len(formula.terms) < len(old.terms):
            formula = task.solved(sample, old.terms, old)
        formula = rounded(formula.cooled(sum_of(leaf).temperature.item()), sample, task.units)
        set_formula(leaf, _by_size(formula, sample))
        if task.units.bounds is not None:
            sum_of(leaf).bounds.copy_(torch.from_numpy(task.units.bounds))
        _describe_rows(leaf, sample, task)


def _by_size(formula: Formula, sample: Sample) -> Formula:
    """Put the columns that move the answer most first, and the terms of one column together."""
    values = values_of(formula.terms, sample.inputs)
    sizes = np.abs(formula.coefficients).max(0) * values.std(1)
    columns = [sample.vocabulary.column_of(term.features[0]) for term in formula.terms]
    largest = {
        column: max(s for s, c in zip(sizes, columns, strict=True) if c == column) for column in columns
    }
    order = sorted(
        range(len(columns)), key=lambda n: (-largest[columns[n]], columns[n], formula.terms[n].knot)
    )
    return formula.take(order)


def _describe_rows(leaf: Node, sample: Sample, task: Task) -> None:
    module = sum_of(leaf)
    total = sample.weights.sum()
    module.means.copy_(torch.from_numpy(values_of(module.terms, sample.inputs) @ sample.weights / total))
    module.share.fill_(total / task.sample.weights.sum())


def _fit_variance(leaf: Node, sample: Sample, task: Task) -> None:
    """A teacher's answers have no noise, so these are too low. The tree's spread then scales them all."""
    assert isinstance(leaf, Leaf) and isinstance(task.loss, SquaredError)  # noqa: PT018
    squares = np.square(formula_of(leaf)(sample.inputs) - sample.targets) @ sample.weights
    variances = (squares + _PRIOR_ROWS * task.loss.variances[:, 0]) / (sample.weights.sum() + _PRIOR_ROWS)
    Gaussian.set_variance(leaf.head, torch.from_numpy(variances))


def _temperature(tree: Tree, rows: Rows) -> float:
    """Return what the logits should be divided by, or 1 unless the rows clearly call for another."""
    (logits,) = scan([tree], rows, lambda x, _: [tree.root.route(x)[1]])
    weights = rows.relative_weights()

    def nll(temperature: float) -> float:
        log_probs = tree.likelihood.log_prob(logits.unsqueeze(1) / temperature, rows.y)[:, 0]
        return -(log_probs.double() * weights).sum().item()

    found = minimize_scalar(nll, bounds=_TEMPERATURES, options={"xatol": 0.01})
    return float(found.x) if nll(1.0) - found.fun > _LEAST_GAIN else 1.0
