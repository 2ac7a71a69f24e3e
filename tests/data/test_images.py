"""What is learned from images before training, and the images that a teacher labels."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, load_sample_images

import ant_nas
from ant_nas.data.images.augment import augment
from ant_nas.data.images.synthetic import Blender
from ant_nas.data.settings import AugmentSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.likelihoods import Categorical
from ant_nas.training.refining.resolution import shrunk, takes_smaller_images
from tests.support.data import QUICK, problem_of, stripes

pytestmark = pytest.mark.usefixtures("no_report")


def photographs(n=600):
    """Patches of two photographs, taken from either side of the mirror."""
    random = np.random.default_rng(0)
    scenes = load_sample_images().images
    y = np.arange(n) % 2
    corners = random.integers(380, size=(n, 2))
    patches = [scenes[k][top : top + 24, left : left + 24] for k, (top, left) in zip(y, corners, strict=True)]
    return np.stack([patch[:, :: random.choice([-1, 1])] for patch in patches]), y


def slashes(n=200):
    """A / or a \\ anywhere in the picture, so that no pixel's mean tells a class from its mirror."""
    random = np.random.default_rng(0)
    x = random.integers(30, size=(n, 24, 24), dtype=np.uint8)
    y = np.arange(n) % 2
    for image, label, (top, left) in zip(x, y, random.integers(17, size=(n, 2)), strict=True):
        image[top : top + 8, left : left + 8] += 200 * np.eye(8, dtype=np.uint8)[:, :: 1 - 2 * label]
    return x, y


def digits():
    bunch = load_digits()
    return bunch.images, bunch.target


@pytest.mark.parametrize(("data", "flips"), [(photographs, True), (slashes, False), (digits, False)])
def test_images_are_flipped_only_if_their_mirror_could_pass_for_them(data, flips):
    assert problem_of(data()).study.settings.augment.flip == flips


def test_the_users_word_and_a_quantity_both_stop_flips():
    x, y = photographs()
    assert not problem_of((x, y), **{"augment.flip": False}).study.settings.augment.flip
    assert not problem_of((x, y + np.linspace(0, 1, len(y)))).study.settings.augment.flip


@pytest.mark.parametrize("side", [8, 32, 64])
def test_the_first_tree_ends_in_a_small_map_whatever_the_size_of_the_images(side):
    problem = problem_of(stripes(20, (side, side, 3)))
    layout = problem.study.plan(problem.data).layout
    root = layout.signature.new_tree(layout.root()).root
    assert 2 <= root.solver.in_shape[1] <= 4
    assert takes_smaller_images(root)
    assert root(shrunk(torch.zeros(2, 3, side, side))).outputs.shape == (2, 1, 2)


@pytest.mark.parametrize("n_blocks", range(1, 7))
def test_a_tree_is_given_smaller_images_only_if_it_can_take_them(n_blocks):
    edge = [{"name": "conv", "width": 2, "downsample": True}] * n_blocks
    root = Architecture(edge=edge, solver="gap").build((3, 32, 32), Categorical(2))
    assert takes_smaller_images(root) == (n_blocks <= 4)
    if n_blocks <= 4:
        assert root(shrunk(torch.zeros(2, 3, 32, 32))).outputs.shape == (2, 1, 2)


@pytest.mark.parametrize(
    ("modules", "expected"),
    [({"transformer": "dense"}, ["dense"]), ({"transformer": None}, []), ({"root": "all_cnn"}, ["all_cnn"])],
)
def test_a_users_own_modules_start_the_tree(modules, expected):
    problem = problem_of(stripes(20), modules=modules)
    layout = problem.study.plan(problem.data).layout
    assert [spec.name for spec in layout.root().edge] == expected


def test_a_warp_fills_its_gaps_with_the_edge():
    warped = augment(torch.ones(20, 2, 5, 9), AugmentSettings(warp=0.5))
    torch.testing.assert_close(warped, torch.ones_like(warped))


def test_blends_are_images_of_the_same_type_and_range():
    train = problem_of(stripes()).data.train
    blends = Blender(train).draw(50).inputs
    assert (blends.shape[1:], blends.dtype) == (train.inputs.shape[1:], torch.uint8)
    assert blends.numpy().mean() == pytest.approx(train.inputs.numpy().mean(), rel=0.05)


def test_under_a_cap_the_uncapped_chain_teaches_and_can_teach_another_run(here):
    x, y = (each[:150] for each in digits())
    settings = QUICK | {
        "modules.transformer.width": 16,
        "refinement.final_factor": 0,
        "refinement.max_epochs": 20,
    }
    options = {"data": (x, y), "trials": 1, "max_path_params": 120, "set": settings}
    first = ant_nas.run_search(**options, teacher="auto", out="first").summary
    assert (
        ant_nas.load("first/teacher").costs["n_params"]["max_path"]
        > 120
        >= first["best"]["n_params"]["max_path"]
    )
    second = ant_nas.run_search(**options, teacher="first/teacher", out="second").summary
    assert first["teacher"]["synthetic_rows"] > 10 * len(x)
    assert second["teacher"]["test"]["error"] == first["teacher"]["test"]["error"]
