"""Networks are sized to the time, and a plain chain rivals the exits."""

import pytest

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.config import pace
from tests.support.data import problem_of, stripes


def widths(study, data):
    return [spec.options["width"] for spec in study.plan(data).layout.chain().edge]


def paced(monkeypatch, problem, n_epochs):
    """Resolve the study on a machine that can train for so many epochs in the time."""
    monkeypatch.setattr(pace, "forward_seconds", lambda *_: 1 / 3)
    budget = Budget.begin(n_epochs * len(problem.data.train), clock=lambda: 0.0)
    return pace.paced(problem.study, problem.data, budget)


@pytest.mark.parametrize(
    ("n_epochs", "expected", "has_rivals"),
    [
        (2, [16, 32, 64], False),
        (10, [24, 48, 96], False),
        (40, [32, 64, 128], False),
        (90, [32, 64, 128], True),
    ],
)
def test_less_time_gives_a_narrower_first_trial_and_all_of_the_time(
    monkeypatch, n_epochs, expected, has_rivals
):
    problem = problem_of(stripes())
    study = paced(monkeypatch, problem, n_epochs)
    assert widths(study, problem.data) == expected
    assert (study.settings.experimental.final_share < 1) == has_rivals


def test_a_users_width_and_a_search_without_a_clock_are_not_narrowed(monkeypatch):
    problem = problem_of(stripes(), **{"modules.transformer.width": 40})
    assert widths(paced(monkeypatch, problem, 2), problem.data) == [40, 80, 160]
    problem = problem_of(stripes())
    assert widths(pace.paced(problem.study, problem.data, UNLIMITED), problem.data) == [32, 64, 128]


def test_under_a_cap_on_the_mean_the_second_trial_is_a_chain_that_spends_the_cap():
    problem = problem_of(stripes(), max_mean_macs=100_000)
    exits, chain = (problem.study.plan(problem.data, each).layout for each in problem.study.space.portfolio())
    assert exits.expected().depth > 0
    assert chain.root() == chain.expected()
    assert (chain.root().depth, len(chain.root().edge)) == (0, 3)
    assert 80_000 < chain.build(chain.root()).path_costs()[""]["macs"] <= 100_000
