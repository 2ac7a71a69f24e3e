"""Untrained trees and noise images of CIFAR-10's size, for benchmarks of the arithmetic alone."""

import numpy as np
import torch

from ant_nas import Model
from ant_nas.config.problem import Problem, load_problem
from ant_nas.growth.actions.split import halve
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.spec import Spec
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import leaf_shares, likelihood_for
from ant_nas.predictor.serialization import Member
from ant_nas.training.loop import place

BLOCK = Spec(name="conv").with_options(width=32, layers=2)
GAP = Spec(name="gap")


def noise(n_rows: int) -> Problem:
    """The `cifar10` study, with `n_rows` images for training."""
    images = np.random.default_rng(0).integers(256, size=(n_rows, 32, 32, 3), dtype=np.uint8)
    data = images, np.arange(n_rows) % 10
    return load_problem("cifar10", {"split": {"test": 0}}, data, data)


def build(architecture: Architecture, problem: Problem) -> Tree:
    torch.manual_seed(0)
    shape = problem.data.preprocessing.inputs.shape
    likelihood = likelihood_for(problem.data.preprocessing)
    tree = Tree(shape, architecture.build(shape, likelihood), likelihood)
    place(tree, torch.device("cpu"))
    return tree.eval()


def balanced_tree(problem: Problem) -> Tree:
    """Eight leaves and two convolutions on every edge. Each router halves the images that reach it."""

    def node(depth: int) -> Architecture:
        edge = (BLOCK.with_options(downsample=depth == 0),)
        if depth == 3:
            return Architecture(edge=edge, solver=GAP)
        return Architecture(edge=edge, router=GAP, left=node(depth + 1), right=node(depth + 1))

    tree = build(node(0), problem)
    rows = problem.data.train
    halve(tree.root, rows.x(torch.arange(min(512, len(rows)))))
    return tree


def as_model(tree: Tree, problem: Problem) -> Model:
    return Model([Member(tree, leaf_shares(tree, problem.data.train))], problem.data.preprocessing)


def exiting_model() -> tuple[Model, np.ndarray]:
    """A model and its images. After each of three blocks, half of the images that are left take an exit."""
    node = Architecture(edge=(BLOCK.with_options(width=96),), solver=GAP)
    for width in (64, 32, 16):
        edge = (BLOCK.with_options(width=width, downsample=True, pool_early=True),)
        node = Architecture(edge=edge, router=GAP, left=Architecture(solver=GAP), right=node)
    problem = noise(128)
    rows = problem.data.train
    tree = build(node, problem)
    halve(tree.root, rows.x(torch.arange(len(rows))))
    return as_model(tree, problem), rows.inputs.numpy()
