import numpy as np
import pandas as pd
import pytest
import torch

import ant_nas
from ant_nas.growth.origin import load_origin
from ant_nas.model.modules.lookup import LookupLayer
from tests.support.data import QUICK, folded, problem_of, stripes

LOOKUP = {"modules.transformer.lookup": "auto"}
SETTINGS = QUICK | LOOKUP | {"modules.transformer.width": 32, "growth.max_leaves": 1}


def shops(n=900, seed=0):
    """The kind follows from the shop, of which there are 60. Nothing else matters."""
    random = np.random.default_rng(seed)
    shop = random.integers(60, size=n)
    return pd.DataFrame(
        {
            "x": random.normal(size=n),
            "shop": [f"shop {chr(65 + each // 8)}{chr(65 + each % 8)}" for each in shop],
            "is_new": random.integers(2, size=n),
            "noise": random.choice(["mud", "fog", "hum"], n, p=[0.8, 0.1, 0.1]),
            "kind": np.array(["ant", "bee", "wasp"])[shop % 3],
        }
    )


def lookup_of(tree):
    (layer,) = [each for each in tree.modules() if isinstance(each, LookupLayer)]
    return layer


def planned(problem):
    return problem.study.plan(problem.data).layout.chain().edge


@pytest.mark.parametrize("root", ["ramps", "periodic", None])
def test_one_switch_gives_the_tables_layout_to_the_first_transformer_only(root):
    edge = planned(problem_of(shops(), "kind", **SETTINGS, **{"modules.root": root}))
    assert [spec.options["lookup"] for spec in edge] == ["n1 c60 f1 c3", None]


def test_numbers_and_images_have_nothing_to_look_up():
    dense = {"modules.root": None, "modules.transformer": {"name": "dense", "lookup": "auto"}}
    for data in (folded(), stripes()):
        assert {spec.options["lookup"] for spec in planned(problem_of(data, **dense))} == {None}


def test_under_a_cap_a_lookup_learns_what_one_hot_inputs_have_no_room_for(tmp_path):
    settings = SETTINGS | {"growth.max_transformers": 1, "refinement.min_steps": 400}

    def grown(lookup):
        switched = settings | {"modules.transformer.lookup": lookup}
        return ant_nas.grow(data=shops(), target="kind", max_path_params=80, set=switched)

    model = grown("auto")
    new = shops(seed=1)
    assert model.evaluate(new)["single"]["error"] < grown(None).evaluate(new)["single"]["error"] / 2
    assert model.costs["n_params"]["max_path"] <= 80 < model.costs["n_params"]["multi"]
    model.save(tmp_path / "saved")
    np.testing.assert_array_equal(
        ant_nas.load(tmp_path / "saved").predict_proba(new), model.predict_proba(new)
    )


def test_sparsity_shuts_the_gates_of_what_does_not_matter():
    settings = SETTINGS | {
        "training.sparsity": 0.1,
        "refinement.min_steps": 200,
        "growth.max_transformers": 1,
    }
    layer = lookup_of(ant_nas.grow(data=shops(), target="kind", set=settings).trees[0])
    flag, shop, noise = (layer.gates.GAIN * layer.gates.gate.abs()).split([1, 60, 3])
    assert torch.cat([flag, noise]).mean() < 0.2 < shop.max()


def test_a_grown_lookup_knows_its_averages_and_takes_a_new_class(tmp_path):
    frame = shops()
    model = ant_nas.grow(data=frame[frame.kind != "bee"], target="kind", set=SETTINGS)
    assert lookup_of(model.trees[0]).shares[-3:, 0].tolist() == pytest.approx([0.1, 0.1, 0.8], abs=0.05)
    model.save(tmp_path / "saved")
    problem = problem_of(frame, grow_from=str(tmp_path / "saved"))
    x = problem.data.train.x(torch.arange(50))
    outputs = load_origin(problem.study.settings, problem.data.preprocessing).root(x).outputs
    torch.testing.assert_close(outputs[..., [0, 2]], model.trees[0].root(x).outputs)
