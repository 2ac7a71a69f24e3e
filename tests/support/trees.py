"""Random trees, and what they should compute, worked out one row and one leaf at a time in float64."""

import math
import random

import numpy as np
import torch

from ant_nas.api.model import Model
from ant_nas.data.rows import Rows
from ant_nas.growth.actions.split import halve
from ant_nas.model.architecture import Architecture
from ant_nas.model.likelihoods import Categorical, Gaussian
from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.model.nodes import Branch
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import leaf_shares, likelihood_for
from ant_nas.predictor.storing.serialization import Member

SHAPES = [(5,), (1, 7, 4), (3, 2, 9)]


def random_architecture(pick, is_image, depth, fullness=0.75):
    if is_image:
        transformer = {"name": "conv", "width": pick.randint(2, 4), "downsample": pick.random() < 0.5}
        routers, solvers = ["gap", "linear", {"name": "conv", "width": 2}], ["gap", "linear"]
    else:
        transformer = {
            "name": pick.choice(["dense", "periodic", "ramps"]),
            "width": pick.randint(3, 6),
            "dropout": 0.1,
        }
        routers, solvers = ["linear", {"name": "mlp", "width": 5, "activation": "tanh"}], ["linear", "mlp"]
    edge = [transformer] * pick.choice([0, 0, 1, 2])
    if depth == 0 or pick.random() > fullness:
        return {"edge": edge, "solver": pick.choice(solvers)}
    left, right = (random_architecture(pick, is_image, depth - 1, fullness) for _ in "LR")
    return {"edge": edge, "router": pick.choice(routers), "left": left, "right": right}


def random_tree(seed, x, likelihood, depth=3, fullness=0.75):
    """A tree with at least one router, each of which sends rows of `x` both ways."""
    pick, architecture, shape = random.Random(seed), {}, tuple(x.shape[1:])
    while "router" not in architecture:
        architecture = random_architecture(pick, len(shape) == 3, depth, fullness)
    torch.manual_seed(seed)
    tree = Tree(shape, Architecture(**architecture).build(shape, likelihood), likelihood)
    with torch.no_grad():
        for parameter in tree.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
        tree.train()(x)
        tree.eval()
        for path, node in tree.root.walk():
            if isinstance(node, Branch):
                last, logits = list(node.router.modules())[-1], node.router(tree.features(path, x))
                gain = 2 / logits.std().clamp(min=1e-2)
                last.weight *= gain
                last.bias.copy_(gain * (last.bias - logits.mean()) + 1e-2)
    return tree


def random_case(seed, n=24):
    """A tree, inputs and targets. Seeds take the shapes and the two tasks in turn."""
    torch.manual_seed(seed)
    x = torch.randn(n, *SHAPES[seed % 3])
    likelihood, y = (
        (Categorical(4), torch.randint(4, (n,))) if seed % 2 else (Gaussian([2, 0.5]), torch.randn(n, 2))
    )
    return random_tree(seed, x, likelihood), x, y


def random_model(problem, seed=0, n_trees=1, **options):
    """An untrained model, with routers, for a problem's data."""
    rows, preprocessing = problem.data.train, problem.data.preprocessing
    x = rows.x(torch.arange(len(rows)))
    trees = [random_tree(seed + n, x, likelihood_for(preprocessing), **options) for n in range(n_trees)]
    return Model([Member(tree, leaf_shares(tree, rows)) for tree in trees], preprocessing)


def rows_of(x, y):
    return Rows(x.movedim(1, -1), torch.arange(len(x)), y, FrontEnd(x.shape[1:], []))


@torch.no_grad()
def brute_force(tree, row):
    """For one input, each leaf's probability and outputs, and the leaf that the likelier turns lead to."""
    leaves, chosen = {}, None
    for path in tree.leaves():
        node, features, probability, is_likelier = tree.root, row[None], 1.0, True
        for turn in path:
            for part in node.transformers:
                features = part.module(features)
            p_left = 1 / (1 + math.exp(-node.router.module(features).item()))
            probability *= p_left if turn == "L" else 1 - p_left
            is_likelier &= (p_left >= 0.5) == (turn == "L")
            node = node.left if turn == "L" else node.right
        for part in node.transformers:
            features = part.module(features)
        leaves[path] = probability, node.head(node.solver.module(features))[0].double().numpy()
        chosen = path if is_likelier else chosen
    return leaves, chosen


def density(likelihood, outputs, target):
    if isinstance(likelihood, Categorical):
        return np.exp(outputs[target]) / np.exp(outputs).sum()
    scales, (mean, log_variance) = np.array(likelihood.scales), np.split(outputs, 2)
    deviation, residual = scales * np.exp(log_variance / 2), scales * (target.numpy() - mean)
    return np.prod(np.exp(-0.5 * (residual / deviation) ** 2) / (deviation * math.sqrt(2 * math.pi)))


def brute_force_nll(tree, x, y, inference):
    total = 0.0
    for row, target in zip(x, y, strict=True):
        leaves, chosen = brute_force(tree, row)
        weighted = leaves.values() if inference == "multi" else [(1, leaves[chosen][1])]
        total -= math.log(sum(p * density(tree.likelihood, outputs, target) for p, outputs in weighted))
    return total / len(x)


def deep_tree(seed, x, likelihood, depth=5):
    """An unbalanced tree that can be packed: one layer, and then linear routers and solvers."""
    pick = random.Random(seed)

    def below(level):
        if level == depth or (level > 2 and pick.random() < 0.3):
            return {"solver": "linear"}
        return {"router": "linear", "left": below(level + 1), "right": below(level + 1)}

    torch.manual_seed(seed)
    shape = tuple(x.shape[1:])
    architecture = Architecture(edge=[{"name": "dense", "width": 6}], **below(0))
    tree = Tree(shape, architecture.build(shape, likelihood), likelihood).eval()
    with torch.no_grad():
        for parameter in tree.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        halve(tree.root, x)
        for _, node in tree.root.walk():
            if isinstance(node, Branch):  # so that no row lies on the median
                list(node.router.parameters())[-1] += 1e-2
    return tree
