"""Growing for a cap on RAM, and the scales that training for int8 leaves."""

import json
import random

import numpy as np
import pytest
import torch

import ant_nas
from ant_nas.cli import main
from ant_nas.common.budget import Budget
from ant_nas.export.size import Size
from ant_nas.training.refining.refit import _descend
from ant_nas.training.refining.scales import best_exponent
from tests.support.compilers import SANITIZERS, run_here
from tests.support.data import QUICK, QUICK_FLAGS, blobs_frame, folded, problem_of, stripes

pytestmark = pytest.mark.usefixtures("no_report")


def ram_of(model):
    return Size.of(model.trees, model._preprocessing).working


def photos(side=32):
    return np.random.default_rng(0).integers(256, size=(40, side, side, 3), dtype=np.uint8), np.arange(40) % 2


@pytest.mark.parametrize("seed", range(6))
def test_growth_never_passes_a_cap_that_binds(seed):
    pick = random.Random(seed)
    settings = QUICK | {"growth.fixed": True, "growth.max_leaves": 3, "modules.transformer.width": 300}
    settings |= {"growth.min_steps": 1, "refinement.min_steps": 1, "refinement.prune_below": 0}
    precision = ["float32", "int8"][seed // 2 % 2]
    cap = (
        pick.randint(660, 760)
        if seed % 2 == 0
        else pick.randint(1_300, 1_800) * (1 + 3 * (precision != "int8"))
    )
    options = {"max_ram": cap, "precision": precision, "set": settings}
    model = ant_nas.grow(data=stripes() if seed % 2 else folded(200), **options)
    assert 0.8 * cap < ram_of(model) <= cap


def test_only_the_layers_with_large_maps_are_narrowed():
    def widths(**caps):
        problem = problem_of(photos(), precision="int8", **caps)
        return [spec.options["width"] for spec in problem.study.plan(problem.data).layout.chain().edge]

    free, capped = widths(max_ram="1MB"), widths(max_ram="5KB")
    assert capped[0] < 0.6 * free[0]
    assert capped[-1] == free[-1]


def test_a_search_meets_both_caps_and_its_c_has_the_reported_score(here, capsys):
    images, y = stripes(160)
    np.savez("train.npz", x=images[:120], y=y[:120])
    np.savez("test.npz", x=images[120:], y=y[120:])
    flags = ["--data", "train.npz", "--test-data", "test.npz", "--trials", "1", "--out", "run", *QUICK_FLAGS]
    assert main(["search", *flags, "--max-ram", "1100", "--max-bytes", "3KB", "--precision", "int8"]) == 0
    best = json.loads((here / "run/result.json").read_text())["best"]
    assert best["working_bytes"] <= 1100
    assert best["bytes"] <= 3000
    assert f"about {best['instructions']:,} instructions" in capsys.readouterr().out
    assert main(["export", "run", "--output", "model.c"]) == 0
    assert f"RAM: {best['working_bytes']:,} bytes" in (here / "model.h").read_text()
    outputs = run_here(here, images[120:], *SANITIZERS)[1]
    nll = -np.log(outputs[np.arange(40), y[120:]]).mean()
    assert nll == pytest.approx(best["test"]["single"]["nll"], rel=1e-4)


def test_a_refit_that_the_clock_ends_before_its_rounding_is_still_int8():
    model = ant_nas.grow(data=blobs_frame(), target="kind", precision="int8", set=QUICK)
    problem = problem_of(
        blobs_frame(), "kind", **QUICK | {"precision": "int8", "experimental.refit_untaught": True}
    )
    (tree,) = model.trees
    assert _descend(tree, problem.data, problem.study.settings, 0, Budget.begin(0), n_steps=100) == 1
    assert all(part.scales and part.precision == "int8" for part in tree.root.parts)


@pytest.mark.parametrize(
    ("precision", "message"),
    [
        ("int8", r"has 3,\d+ bytes of RAM, .* input of 3 × 32 × 32 values .* Raise --max-ram"),
        ("float32", r"has 1\d,\d+ bytes of RAM, .* --precision int8 would"),
    ],
)
def test_when_nothing_fits_it_says_what_the_least_is_and_why(precision, message):
    with pytest.raises(ant_nas.InputError, match=message):
        ant_nas.grow(data=photos(), max_ram="2KB", precision=precision)


def test_a_scale_covers_the_values_but_for_a_rare_outlier():
    values = torch.linspace(-3, 3, 50_000)
    assert best_exponent(values) == -5
    assert best_exponent(torch.cat([values, torch.tensor([4.2])])) == -5
    assert best_exponent(torch.cat([values, torch.full((500,), 7.0)])) == -4
    assert best_exponent(torch.zeros(5)) == -12
