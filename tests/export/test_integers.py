"""int8 with fixed scales: every variant of the C file computes torch's very numbers, within its RAM."""

import copy
import platform
import random
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import ant_nas
from ant_nas.api.model import Model
from ant_nas.export.size import Size
from ant_nas.model.lowered.fixed_point import Tabulated
from ant_nas.model.modules import registry
from benchmarks.deployment import firmware
from tests.support import zoo
from tests.support.compilers import SANITIZERS, WARNINGS, call, recent_clang, run_here, run_with_neon
from tests.support.data import problem_of
from tests.support.docs import ARDUINO
from tests.support.services import need
from tests.support.zoo import balanced, module

WIDE = balanced(
    1,
    module("gap", grid=2),
    module("gap", grid=3),
    [
        module("conv", width=21, kernel=5, activation="silu", downsample=True, pool_early=True),
        module("conv", width=39, layers=2, residual=True, strided=True, downsample=True),
    ],
)


def pictures(n, height, width, depth, seed=0):
    noise = np.random.default_rng(seed).integers(256, size=(n, height, width, depth))
    return (noise * np.random.default_rng(seed).random((n, 1, 1, depth))).astype(np.uint8)


def model_of(architectures, shape, precision="int8"):
    data = problem_of((pictures(60, *shape), np.arange(60) % 3)).data
    return zoo.model_of(architectures, data, precision)


def size_of(model):
    return Size.of(model.trees, model._preprocessing)


def assert_exact(outputs, model, images):
    """Only the softmax is in floats. One step of difference in any layer would show far more."""
    assert outputs == pytest.approx(model.predict_proba(images), rel=2e-5, abs=1e-12)


def random_architecture(pick):
    def convolution():
        flags = ["pool_early", "pool_first", "strided", "residual", "separable", "downsample", "batch_norm"]
        return module(
            "conv",
            width=pick.choice([1, 3, 4, 7, 16, 19]),
            kernel=pick.choice([1, 3, 3, 5]),
            layers=pick.choice([1, 2]),
            activation=pick.choice(["relu", "silu", "gelu"]),
            **{flag: pick.random() < 0.5 for flag in flags},
        )

    router = pick.choice(["linear", module("gap", grid=2), module("conv", width=2), zoo.MLP])
    solver = pick.choice(["linear", "gap", module("gap", grid=3), zoo.MLP])
    tree = balanced(1, router, solver, [convolution() for _ in range(pick.randrange(3))])
    return tree | {"right": balanced(0, None, solver, [convolution(), convolution()])}


@pytest.mark.parametrize("seed", range(8))
def test_any_network_gives_torchs_numbers_within_its_workspace(tmp_path, seed):
    pick = random.Random(seed)
    shape = pick.randrange(5, 14), pick.randrange(5, 14), pick.choice([1, 3])
    model = model_of([random_architecture(pick)], shape)
    model.export(tmp_path / "model.c")
    images = pictures(12, *shape, seed=1)
    assert_exact(run_here(tmp_path, images, *SANITIZERS)[1], model, images)


@pytest.mark.parametrize("window", [1, 3, (1, 2)])
@pytest.mark.parametrize("stride", [None, 2])
def test_a_users_pool_of_any_window_is_fused_or_not_with_the_same_numbers(
    tmp_path, monkeypatch, window, stride
):
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    ant_nas.register_transformer("mine")(
        lambda shape: nn.Sequential(nn.Conv2d(1, 5, (3, 2)), nn.SiLU(), nn.MaxPool2d(window, stride))
    )
    model = model_of([balanced(0, None, "linear", [module("mine")])], (9, 8, 1))
    model.export(tmp_path / "model.c")
    images = pictures(4, 9, 8, 1, seed=1)
    assert_exact(run_here(tmp_path, images)[1], model, images)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    model = model_of([WIDE], (16, 14, 3))
    folder = tmp_path_factory.mktemp("wide")
    model.export(folder / "model.c")
    return model, folder, pictures(6, 16, 14, 3, seed=1)


@pytest.mark.parametrize("variant", ["-DMODEL_PORTABLE", "-march=native", "clang", "neon"])
def test_each_variant_gives_the_same_numbers(wide, variant):
    model, folder, images = wide
    if variant == "neon":
        outputs = run_with_neon(folder, images)[1]
    elif variant == "clang":
        outputs = run_here(folder, images, "-O3", "-ffast-math", compiler=recent_clang())[1]
    else:
        is_usable = variant != "-march=native" or platform.machine() == "x86_64"
        outputs = run_here(folder, images, "-O2", variant if is_usable else "-O2", SANITIZERS[0])[1]
    assert_exact(outputs, model, images)


@pytest.mark.parametrize(("chip", "level"), [("M4", "-O2"), ("M4", "-Os"), ("M0+", "-O2")])
def test_a_cortex_m_gives_them_too_within_the_stated_stack(wide, chip, level):
    need(shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc"), "QEMU and Arm's gcc")
    model, folder, images = wide
    measured = firmware.measure(folder, images, chip, level, *WARNINGS)
    assert_exact(measured.outputs, model, images)
    assert measured.stack.max() <= size_of(model).stack
    assert ("smlad" in call(folder, "arm-none-eabi-objdump", "-d", "model.o")) == (chip == "M4")


def test_no_layer_needs_a_float(wide):
    """Without a floating-point unit, each use of a float is a call. Only a solver's outputs may have any."""
    _, folder, _ = wide
    call(folder, "arm-none-eabi-gcc", "-mcpu=cortex-m0plus", "-mthumb", "-S", "model.c")
    functions = re.findall(r"^model_(\w+):\n(.*?)\t\.size", (folder / "model.s").read_text(), re.M | re.S)
    with_floats = {
        name.rstrip("0123456789") for name, body in functions if re.search("__aeabi_.?.?.?f", body)
    }
    assert with_floats == {"solver", "exp", "argmax", "run"}


@pytest.mark.parametrize(
    ("names", "kind", "precision"),
    [("trunk", "images", "int8"), ("pack", "classes", "int8"), ("efficient", "images", "float32")],
)
def test_the_estimate_of_instructions_is_within_a_fifth(tmp_path, names, kind, precision):
    need(shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc"), "QEMU and Arm's gcc")
    model = zoo.zoo_model(names, kind, precision)
    model.export(tmp_path / "model.c")
    measured = firmware.measure(tmp_path, zoo.c_examples(model))
    size = size_of(model)
    assert size.instructions == pytest.approx(measured.instructions.max(), rel=0.2)
    assert measured.stack.max() <= size.stack
    assert f"about {size.instructions:,} instructions" in (tmp_path / "model.h").read_text()


def test_extreme_weights_neither_overflow_nor_change_the_numbers(tmp_path):
    model = model_of([WIDE], (8, 8, 1))
    first, second = (next(part.parameters()) for part in model.trees[0].root.transformers)
    with torch.no_grad():
        first[:4] *= torch.tensor([0, 1e-12, 1e3, 1e6]).view(4, 1, 1, 1)
        second[:2] *= torch.tensor([1e-9, 1e4]).view(2, 1, 1, 1)
    model.export(tmp_path / "model.c")
    images = pictures(6, 8, 8, 1, seed=1)
    assert_exact(run_here(tmp_path, images, *SANITIZERS)[1], model, images)


def test_trees_with_and_without_fixed_scales_make_one_ensemble(tmp_path):
    fixed, dynamic = (zoo.zoo_model("trunk", "images", precision) for precision in ("int8", "dynamic"))
    model = Model([*dynamic._members, *fixed._members], fixed._preprocessing)
    model.export(tmp_path / "model.c")
    images = zoo.inputs_for("images")
    zoo.assert_agrees(run_here(tmp_path, images, *SANITIZERS)[1], model, images)


@pytest.mark.parametrize("function", ["silu", "gelu"])
def test_a_tabulated_activation_is_close_and_no_entry_is_near_a_tie(function):
    x = torch.linspace(-20, 20, 4001)
    exact = getattr(torch.nn.functional, function)
    assert (Tabulated(function)(x) - exact(x)).abs().max() < 0.009
    dips = -512 * exact(-torch.arange(256, dtype=torch.float64) / 32)
    assert torch.equal(Tabulated(function).table.double(), dips.round())
    assert (dips % 1 - 0.5).abs().min() > 1e-4, "another runtime's last bit would give another table"


def test_fixed_scales_are_saved_and_a_damaged_list_is_refused(tmp_path, wide):
    model, _, images = wide
    model.save(tmp_path / "model")
    assert np.array_equal(ant_nas.load(tmp_path / "model").predict_proba(images), model.predict_proba(images))
    damaged = copy.deepcopy(model)
    damaged.trees[0].root.own_part.scales = None
    damaged.save(tmp_path / "damaged")
    with pytest.raises(ant_nas.InputError, match="scales for 4 of 5 modules"):
        ant_nas.load(tmp_path / "damaged")


def test_a_tree_needs_no_more_than_its_costliest_path_and_less_than_two_maps():
    first, second = (module("conv", width=16, layers=layers, residual=True) for layers in (1, 3))
    tree = balanced(2, "gap", "gap", [first]) | {"left": balanced(1, "gap", "gap", [second, second])}
    chain = balanced(0, None, "gap", [first, second])
    of_tree, of_chain = (size_of(model_of([each], (20, 20, 1))).workspace for each in (tree, chain))
    assert of_tree == of_chain < 1.1 * 20 * 20 * 16


@pytest.mark.parametrize(("names", "kind"), [("exits", "images"), ("edges+chain", "quantities")])
def test_an_arduino_library_runs_its_example_and_its_self_test_can_fail(here, names, kind):
    model = zoo.zoo_model(names, kind, "int8")
    assert model.export("my model.zip") == Path("my model.zip")
    assert [path.name for path in here.iterdir()] == ["my model.zip"]
    zipfile.ZipFile("my model.zip").extractall()
    library = here / "my_model"
    properties = dict(
        line.split("=", 1) for line in (library / "library.properties").read_text().splitlines()
    )
    assert (properties["name"], properties["includes"]) == ("my_model", "my model.h")
    sketch = (library / "examples/Predict/Predict.ino").read_text()
    (here / "sketch.cpp").write_text(
        ARDUINO
        + sketch
        + "int main() { setup(); loop(); return my_model_self_test() != my_model_self_test_in(workspace); }"
    )

    def printed():
        call(here, "gcc", *WARNINGS, "-c", library / "src/my model.c")
        call(here, "g++", "-I", library / "src", "sketch.cpp", "my model.o", "-o", "sketch")
        return call(here, here / "sketch")

    assert printed().startswith("The self-test passed.")
    source = library / "src/my model.c"
    source.write_text(source.read_text().replace("+ share *", "+ 1.2f * share *"))
    assert printed().startswith("The self-test FAILED.")
