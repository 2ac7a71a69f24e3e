"""The bundled studies that stand for one model each: the paper's, and earlier ones."""

import pytest

import ant_nas
from ant_nas.config import yaml_files
from ant_nas.config.study import load_study
from ant_nas.growth.plan import choose_layout
from ant_nas.model.likelihoods import Categorical, Gaussian
from ant_nas.model.modules.part import Part
from ant_nas.predictor.signature import Signature
from tests.support.data import stripes

MNIST, CIFAR = ((1, 28, 28), Categorical(10)), ((3, 32, 32), Categorical(10))
SARCOS = (21,), Gaussian([1.0] * 7)


def conv(n_in, n_out, kernel):
    return n_in * n_out * kernel**2 + n_out


def normed_pair(n_in, n_out):
    return 9 * n_in * n_out + 9 * n_out * n_out + 2 * 2 * n_out


def dense(n_in, n_out):
    return n_in * n_out + n_out


# The root's transformer, then a router and a solver on its features.
PUBLISHED = {
    "ant-mnist-a": (MNIST, conv(1, 40, 5), conv(40, 40, 5) + dense(40, 21) + 22, dense(40 * 14 * 14, 10)),
    "ant-mnist-b": (MNIST, conv(1, 40, 3), conv(40, 40, 3) + dense(40, 21) + 22, dense(40 * 14 * 14, 10)),
    "ant-mnist-c": (MNIST, conv(1, 5, 5), conv(5, 5, 5) + dense(5, 3) + 4, dense(5 * 14 * 14, 10)),
    "ant-cifar10-a": (CIFAR, normed_pair(3, 128), normed_pair(128, 128) + 129, dense(128 * 16 * 16, 10)),
    "ant-cifar10-b": (CIFAR, normed_pair(3, 96), normed_pair(96, 96) + 97, dense(96 * 16 * 16, 10)),
    "ant-cifar10-c": (CIFAR, normed_pair(3, 72), normed_pair(72, 72) + 73, dense(72, 10)),
    "ant-sarcos": (SARCOS, dense(21, 128), dense(128, 128) + 129, dense(128, 7)),
}
# The leaves of a tree if it is fixed, and the transformers on each of its paths.
EARLIER = {
    "soft-tree": (None, 0),
    "mixture-of-experts": (8, 0),
    "constant-leaf-tree": (32, 0),
    "convolutional-tree": (16, 0),
    "neural-tree": (None, 0),
    "neural-forest": (16, 1),
    "conditional-network": (4, 3),
    "all-cnn": (1, 1),
    "linear": (1, 0),
}


def root_of(study, shape, likelihood):
    return choose_layout(study.settings, Signature(shape, likelihood)).root().build(shape, likelihood)


def test_every_such_study_is_tested_here():
    folders = {name: path.parent.name for name, path in yaml_files.bundled("studies").items()}
    expected = dict.fromkeys(PUBLISHED, "published") | dict.fromkeys(EARLIER, "earlier")
    assert {name: folder for name, folder in folders.items() if folder != "studies"} == expected


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_modules_have_the_parameters_worked_out_by_hand(name):
    (problem, *expected), study = PUBLISHED[name], load_study(name, {})
    leaf = root_of(study, *problem)
    router = Part("router", study.settings.modules.router, leaf.solver.in_shape)
    assert [part.cost["n_params"] for part in (*leaf.transformers, router, leaf.solver)] == expected


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model_is_one_tree_in_either_recipe(name):
    paper, fast = load_study(name, {}).settings, load_study(name, {"recipe": "fast"}).settings
    assert (paper.trials, paper.training.learning_rate, paper.growth.patience) == (1, 0.001, 5)
    assert paper.refinement.epochs == {"mnist": 100, "cifar10": 200, "sarcos": 300}[paper.data.standard]
    assert (fast.trials, fast.modules, fast.refinement.epochs) == (1, paper.modules, 4)


def test_all_cnn_has_its_published_size():
    study = load_study("all-cnn", {"modules": {"root": {"batch_norm": False}}})
    leaf = root_of(study, *CIFAR)
    assert (leaf.own_cost["n_params"], leaf.solver.in_shape) == (1_369_738, (192, 8, 8))


@pytest.mark.parametrize("name", EARLIER)
def test_an_earlier_model_has_its_shape_and_learns(name):
    brief = {"growth.min_steps": 10, "refinement.min_steps": 40, "training.batch_size": 16}
    special = {
        "all-cnn": {"modules.root.width": 4},
        "neural-forest": {"modules.root.width": 4, "ensemble.size": 1, "growth.min_steps": 60},
        "soft-tree": {"growth.min_steps": 100},
    }
    model = ant_nas.grow(study=name, data=stripes(), set=brief | special.get(name, {}))
    (tree,), (n_leaves, n_transformers) = model.trees, EARLIER[name]
    assert n_leaves in (None, len(tree.leaves()))
    for path, leaf in tree.leaves().items():
        assert sum(len(node.transformers) for node in [*tree.branches_above(path), leaf]) == n_transformers
    assert model.evaluate(stripes(seed=1))["multi"]["error"] < 0.1
