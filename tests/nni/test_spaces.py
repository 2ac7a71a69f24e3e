import json
import random
import sys
from pathlib import Path

import pytest

import ant_nas.nni
from ant_nas.cli import main
from ant_nas.common.errors import InputError
from ant_nas.config import yaml_files
from ant_nas.config.study import load_study
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.machine import Growth
from ant_nas.growth.plan import Plan
from ant_nas.model.architecture import Architecture
from ant_nas.nni.hpo.spaces import from_nni_parameters, to_nni_parameters, to_nni_space
from ant_nas.nni.nas.choices import NodeChoices
from tests.support.data import LINEAR_LEAVES, QUICK, folded, problem_of, stripes

ODD_STEPS = {
    "training": {
        "batch_size": {"low": 3, "high": 13, "step": 5},
        "weight_decay": {"low": 0.1, "high": 0.7, "step": 0.3},
    },
    "growth": {"max_depth": {"low": 1, "high": 3}},
}


def drawn_by_nni(space, n=40):
    from nni.algorithms.hpo.random_tuner import RandomTuner

    tuner = RandomTuner(seed=0)
    tuner.update_search_space(json.loads(json.dumps(to_nni_space(space))))
    return [tuner.generate_parameters(number) for number in range(n)]


@pytest.mark.parametrize("name", yaml_files.bundled("search_spaces"))
def test_what_nni_draws_from_each_bundled_space_configures_a_tree(name):
    space, names = load_study(name, {}).space, set()
    for parameters in drawn_by_nni(space):
        params = from_nni_parameters(space, parameters)
        space.configure(params)
        assert from_nni_parameters(space, to_nni_parameters(space, params)) == params
        assert to_nni_parameters(space, params).keys() == parameters.keys()
        names |= params.keys()
    assert names == {d.name for d in space.every_dimension() if not d.distribution.single()}


def test_options_are_nested_under_their_module_and_ranges_keep_their_ends_and_steps():
    assert ant_nas.nni.search_space(study="images")["router"]["_value"] == [
        {"_name": "gap"},
        {"_name": "conv", "width": {"_type": "choice", "_value": [8, 16]}},
    ]
    drawn = drawn_by_nni(load_study("digits", {"space": ODD_STEPS}).space, 27)
    assert {name: {each[name] for each in drawn} for name in drawn[0]} == {
        "training.batch_size": {3, 8, 13},
        "training.weight_decay": {0.1, 0.4, 0.7},
        "growth.max_depth": {1, 2, 3},
    }


def test_the_shipped_space_is_that_of_digits(capsys):
    assert main(["nni-space", "--study", "digits"]) == 0
    assert capsys.readouterr().out == (Path(__file__).parents[2] / "docs/nni/digits.json").read_text()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"transformer.conv.width": 99}, "99 for transformer.conv.width"),
        ({"rooter": "gap"}, "Did you mean 'router'"),
    ],
)
def test_parameters_from_another_space_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        from_nni_parameters(load_study("digits", {}).space, parameters)


def test_without_the_extra_it_says_what_to_install(monkeypatch, capsys):
    for name in [name for name in sys.modules if name.startswith("ant_nas.") and "nni" in name]:
        monkeypatch.delitem(sys.modules, name)
    for name in [name for name in sys.modules if name.partition(".")[0] == "nni"]:
        monkeypatch.setitem(sys.modules, name, None)
    for command in ("nni", "nni-trial"):
        assert main([command, "--study", "digits"]) == 2
        assert "pip install '.[nni]'" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"\[nni\]"):
        ant_nas.nni.GrowthStrategy  # noqa: B018


def choices_of(problem):
    return NodeChoices(Plan.of(problem.study.settings, problem.data).layout)


@pytest.mark.parametrize("settings", [LINEAR_LEAVES, QUICK, QUICK | {"max_path_params": 90}])
def test_a_grown_tree_is_a_point_of_the_model_space(settings, monkeypatch):
    monkeypatch.setattr(Growth, "_choose", lambda _, candidates: candidates[1])  # the first change wins
    problem = problem_of(folded(), **settings, **{"refinement.prune_below": 0})
    grown = Architecture.of(
        fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, seed=0).tree.root
    )
    choices = choices_of(problem)
    assert grown.router
    assert Architecture.of(choices.layout.build(choices.decode(choices.encode(grown)))) == grown


def test_every_point_of_the_model_space_keeps_to_the_limits():
    choices, pick = choices_of(problem_of(stripes(), **QUICK, max_path_params=900)), random.Random(0)
    n_leaves = set()
    for _ in range(15):
        sample = {label: pick.choice(options) for label, options in choices.choices().items()}
        costs = choices.layout.build(choices.decode(sample)).path_costs()
        assert max(cost["n_params"] for cost in costs.values()) <= 900
        n_leaves.add(len(costs))
    assert n_leaves == {1, 2, 3}
