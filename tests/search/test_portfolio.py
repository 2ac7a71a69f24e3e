"""Where a search's trials start: at the points of a portfolio, and later from the best tree."""

import pandas as pd
import pytest

import ant_nas
from ant_nas.config.study import load_study
from tests.support.data import TINY, waves

SPACE = {"modules": {"router": ["linear", "mlp"]}, "growth": {"max_leaves": {"low": 1, "high": 4}}}


def space_with(portfolio):
    return load_study("tabular", {"space": SPACE | {"portfolio": portfolio}}).space


def test_each_entry_becomes_the_nearest_point_of_the_space_and_none_comes_twice():
    entries = [{"growth.max_leaves": 99}, {"modules.router": "mlp"}, {"growth": {"max_leaves": 2}}]
    assert space_with(entries).portfolio() == [
        {"router": "linear", "growth.max_leaves": 4},
        {"router": "mlp", "growth.max_leaves": 4},
        {"router": "linear", "growth.max_leaves": 2},
    ]


@pytest.mark.parametrize(
    ("portfolio", "message"),
    [({"growth.max_leaves": 2}, "expected a list"), ([{"growth.max_leafs": 2}], "max_leafs")],
)
def test_a_bad_portfolio_is_refused(portfolio, message):
    with pytest.raises(ant_nas.InputError, match=message):
        space_with(portfolio)


@pytest.mark.parametrize("cap", [{}, {"max_path_params": 1200}])
def test_every_entry_of_the_bundled_portfolio_is_a_trial_of_its_own(cap):
    space = load_study("tabular", cap).space
    assert len(space.portfolio()) == 1 + len(space.variants) > 1


@pytest.mark.parametrize(
    ("overrides", "optimizer"),
    [({}, "muon"), ({"max_path_params": 500}, "adam"), ({"max_path_params": 500, "teacher": "none"}, "muon")],
)
def test_a_section_within_another_needs_both_conditions(overrides, optimizer):
    assert load_study("tabular", overrides).settings.training.optimizer == optimizer


@pytest.mark.usefixtures("here", "no_report")
def test_a_search_tries_the_portfolio_in_order():
    portfolio = [{"growth.max_leaves": 1}, {"growth.max_leaves": 2, "modules.router": "mlp"}]
    settings = {key: value for key, value in TINY.items() if key != "growth.max_leaves"}
    run = ant_nas.run_search(
        data=waves(), target="y", trials=3, set=settings | {"space": SPACE | {"portfolio": portfolio}}
    )
    trials = pd.read_csv(run.out / "trials.csv")
    assert list(trials["ran.growth.max_leaves"]) == [4, 1, 2]
