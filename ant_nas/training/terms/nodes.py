"""Between a readable tree's modules and the formulas that are fitted for them."""

from collections.abc import Iterator

import numpy as np
import torch

from ant_nas.data.tables.knots import evaluate_term
from ant_nas.model.architecture import Architecture
from ant_nas.model.likelihoods import Gaussian
from ant_nas.model.modules.readable import QUESTION, TERMS, Question
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Branch, Node, NodePath
from ant_nas.model.readable import question_of, sum_of
from ant_nas.model.terms import Term
from ant_nas.model.tree import Tree
from ant_nas.training.loop import place
from ant_nas.training.terms.formulas import Formula
from ant_nas.training.terms.losses import SquaredError
from ant_nas.training.terms.task import Split, Task
from ant_nas.training.terms.vocabulary import Sample


def leaf_of(n_terms: int) -> Architecture:
    return Architecture(solver=Spec(name=TERMS).with_options(count=n_terms))


def branch_of(n_left_terms: int, n_right_terms: int) -> Architecture:
    return Architecture(router=Spec(name=QUESTION), left=leaf_of(n_left_terms), right=leaf_of(n_right_terms))


def built(fitted: Formula | Split, tree: Tree, task: Task) -> Node:
    """Return a subtree for `tree` that computes a formula, or a split."""
    formulas = [fitted] if isinstance(fitted, Formula) else [fitted.left, fitted.right]
    counts = [len(formula.terms) for formula in formulas]
    architecture = leaf_of(*counts) if isinstance(fitted, Formula) else branch_of(*counts)
    node = architecture.build(tree.in_shape, tree.likelihood)
    if isinstance(fitted, Split):
        set_question(node, fitted.question)
    for leaf, formula in zip(node.leaves().values(), formulas, strict=True):
        set_formula(leaf, formula)
        if task.units.bounds is not None:
            sum_of(leaf).bounds.copy_(torch.from_numpy(task.units.bounds))
        if isinstance(task.loss, SquaredError):
            Gaussian.set_variance(leaf.head, torch.from_numpy(task.loss.variances[:, 0]))
    place(node.eval(), tree.likelihood.spread.device)
    return node


def set_question(branch: Node, question: Term) -> None:
    module = branch.own_part.module
    assert isinstance(module, Question)
    module.terms = [question]


@torch.no_grad()
def set_formula(leaf: Node, formula: Formula) -> None:
    module = sum_of(leaf)
    module.terms = list(formula.terms)
    module.weight.copy_(torch.from_numpy(formula.coefficients))
    module.bias.copy_(torch.from_numpy(formula.constants))


def formula_of(leaf: Node) -> Formula:
    module = sum_of(leaf)
    return Formula(
        tuple(module.terms), *(each.numpy(force=True).astype(float) for each in (module.weight, module.bias))
    )


def outputs_of(node: Node, inputs: np.ndarray) -> np.ndarray:
    """Return a subtree's outputs [K, N], without its bounds."""
    if not isinstance(node, Branch):
        return formula_of(node)(inputs)
    return np.where(
        evaluate_term(question_of(node), inputs) > 0,
        outputs_of(node.right, inputs),
        outputs_of(node.left, inputs),
    )


def samples_at(node: Node, sample: Sample, path: NodePath = "") -> Iterator[tuple[NodePath, Node, Sample]]:
    """Yield each node with its rows, parents first. A question may be changed when its branch is yielded."""
    yield path, node, sample
    if isinstance(node, Branch):
        goes_right = evaluate_term(question_of(node), sample.inputs) > 0
        yield from samples_at(node.left, sample.take(~goes_right), path + "L")
        yield from samples_at(node.right, sample.take(goes_right), path + "R")


def sample_at(tree: Tree, path: NodePath, sample: Sample) -> Sample:
    here = np.ones(len(sample), bool)
    for branch, turn in zip(tree.branches_above(path), path, strict=True):
        here &= (evaluate_term(question_of(branch), sample.inputs) > 0) == (turn == "R")
    return sample.take(here)
