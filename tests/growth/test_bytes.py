"""Growing for a cap on the bytes, and for int8."""

import json
import pickle
import random

import numpy as np
import pytest
import torch

import ant_nas
from ant_nas.cli import main
from ant_nas.export.size import Size
from ant_nas.model.packing import packed
from ant_nas.training.fusion import Fused
from tests.support import zoo
from tests.support.compilers import run_here, section_bytes
from tests.support.data import QUICK, QUICK_FLAGS, blobs_frame, folded, problem_of, stripes

pytestmark = pytest.mark.usefixtures("no_report")


def bytes_of(model):
    return Size.of(model.trees, model._preprocessing).constants


@pytest.mark.parametrize("seed", range(6))
def test_growth_fills_a_cap_and_never_passes_it(seed):
    pick = random.Random(seed)
    cap = pick.randint(2_100, 3_300)
    settings = QUICK | {"growth.fixed": True, "growth.max_leaves": 200, "refinement.prune_below": 0}
    settings |= {
        "growth.min_steps": 1,
        "refinement.min_steps": 1,
        "modules.transformer.width": pick.choice([6, 64]),
    }
    options = {"max_bytes": cap, "precision": pick.choice(["float32", "int8"]), "set": settings}
    model = ant_nas.grow(data=stripes() if seed % 2 else folded(200), **options)
    assert 0.75 * cap < bytes_of(model) <= cap


@pytest.mark.parametrize("cap", [4_000, 7_000, 30_000])
def test_a_long_split_takes_as_many_levels_as_the_bytes_allow(cap):
    problem = problem_of(blobs_frame(), "kind", max_path_params=450, max_bytes=cap)
    layout = problem.study.plan(problem.data).layout
    planned = layout.expected()
    deeper = layout.chain().grafted("", layout.balanced(planned.depth + 1))
    sizes = [
        Size.of([layout.signature.new_tree(each)], problem.data.preprocessing) for each in (planned, deeper)
    ]
    assert sizes[0].constants <= cap < sizes[1].constants


def test_a_search_reports_the_scores_and_the_bytes_of_the_c_that_it_exports(table, here, capsys):
    flags = ["--data", "blobs.csv", "--target", "kind", "--trials", "2", "--out", "run", *QUICK_FLAGS]
    test = blobs_frame(80, seed=1)
    test.to_csv("test.csv", index=False)
    assert (
        main(["search", *flags, "--test-data", "test.csv", "--max-bytes", "2KiB", "--precision", "int8"]) == 0
    )
    best = json.loads((here / "run/result.json").read_text())["best"]
    assert f"As C in int8, it has {best['bytes']:,} bytes" in capsys.readouterr().out
    assert main(["export", "run", "--output", "model.c"]) == 0
    outputs = run_here(here, test.drop(columns="kind").to_numpy().tolist(), "-O2")[1]
    assert section_bytes(here, ".rodata", ".data") <= best["bytes"] <= 2048
    truth = outputs[np.arange(80), [["ant", "bee", "wasp"].index(kind) for kind in test.kind]]
    assert -np.log(truth).mean() == pytest.approx(best["test"]["single"]["nll"], rel=1e-4)
    assert best["test"]["single"]["error"] < 0.1

    model = pickle.loads(pickle.dumps(ant_nas.load("run")))
    assert model.evaluate(test)["single"] == pytest.approx(best["test"]["single"])
    model.trees[0].root.set_precision("float32")
    assert model.evaluate(test)["single"]["nll"] != pytest.approx(best["test"]["single"]["nll"], rel=1e-4)


@pytest.mark.parametrize(
    ("names", "kind"), [("pack", "quantities"), ("trunk", "images"), ("exits", "images")]
)
def test_the_fast_ways_to_train_round_as_the_parts_do_and_pass_gradients_on(names, kind):
    (tree,) = zoo.zoo_model(names, kind, "int8").trees
    x = zoo.problem(kind).data.train.x(torch.arange(16))
    expected = tree.root(x)
    fused = Fused(tree.root)(x)
    for mixture in (fused, packed(tree).root(x)):
        torch.testing.assert_close(mixture, expected, atol=1e-4, rtol=1e-4)
    fused.outputs.square().sum().backward()
    assert all(parameter.grad.any() for parameter in tree.root.edge.parameters())
    tree.root.set_precision("float32")
    assert 1e-4 < (tree.root(x).outputs - expected.outputs).abs().max() < 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_bytes": 300}, "smallest model .* bytes, .* Raise --max-bytes"),
        ({"max_bytes": "lots"}, "max_bytes: .* got 'lots'"),
        ({"max_bytes": "0KB"}, "max_bytes: "),
        ({"precision": "int4"}, "precision: 'int4' is not allowed"),
        ({"max_bytes": "9KB", "set": {"ensemble.size": 2}}, "cannot go with an ensemble"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ant_nas.InputError, match=message):
        ant_nas.grow(data=blobs_frame(), target="kind", **options)


def test_a_saved_tree_that_is_over_the_cap_is_refused(table_run):
    settings = QUICK | {"grow_from": str(table_run.out)}
    cap = table_run.summary["best"]["bytes"] - 1
    with pytest.raises(ant_nas.InputError, match="bytes, which is over the cap"):
        ant_nas.grow(data=blobs_frame(), target="kind", max_bytes=cap, set=settings)
