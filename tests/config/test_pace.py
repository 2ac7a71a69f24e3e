"""Networks are sized to the time, and a plain chain rivals the exits."""

import copy

import pytest
import torch
from torch import nn

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import joined
from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.config import images, pace
from ant_nas.config.study import load_study
from ant_nas.growth.layouts.backbone import Backbone
from ant_nas.predictor.storing import store
from tests.support.backbones import tiny_backbone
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


def slow_backbone(monkeypatch, here, n_images_a_second):
    """A network for 128 pixels, on a machine that computes so many of those."""
    monkeypatch.setattr(images, "forward_seconds", lambda *_: 1 / n_images_a_second)
    return tiny_backbone(here / "net", side=128)


@pytest.mark.parametrize(("seconds", "side"), [(1000, 128), (150, 96), (10, 64), (None, 128)])
def test_a_backbones_images_shrink_until_one_pass_fits_the_time(monkeypatch, here, seconds, side):
    study = load_study("images", {"backbone": str(slow_backbone(monkeypatch, here, 1))})
    sizing = images.backbone_sizing(study, Budget.begin(seconds, clock=lambda: 0.0))
    assert sizing.for_count(200).shape == (3, side, side)
    assert sizing.for_count(5).shape == (3, side, side), "the test images get the training images' size"


def test_timing_a_backbone_and_trying_sizes_leave_its_pretrained_statistics_alone(here):
    study = load_study("images", {"backbone": str(tiny_backbone(here / "net", side=96))})
    stages = nn.Sequential(*Backbone.of(study.settings).stages)
    before = copy.deepcopy(stages.state_dict())
    assert images.backbone_sizing(study, Budget.begin(0)).for_count(100).shape == (3, 64, 64)
    torch.testing.assert_close(stages.state_dict(), before)


@pytest.mark.parametrize(("n_passes", "are_frozen"), [(1.5, [True, True]), (6, [True, False])])
def test_a_backbone_is_fine_tuned_only_if_its_probe_leaves_time(monkeypatch, here, n_passes, are_frozen):
    problem = problem_of(stripes(), backbone=tiny_backbone(here / "net"))
    data = problem.data
    monkeypatch.setattr(pace, "forward_seconds", lambda *_: 1.0)
    budget = Budget.begin(n_passes * (len(data.train) + data.n_held_out), clock=lambda: 0.0)
    edge = pace.paced(problem.study, data, budget).plan(data).layout.chain().edge
    assert [spec.options["frozen"] for spec in edge] == are_frozen


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("has_a_model", [True, False])
def test_a_run_keeps_its_images_size_when_it_is_resumed_with_more_time(monkeypatch, here, has_a_model):
    x, y = stripes()
    options = {"data": (x[:60], y[:60]), "backbone": slow_backbone(monkeypatch, here, 0.1), "out": "run"}
    options |= {"trials": 1, "set": {"refinement.min_steps": 2, "refinement.epochs": 0}}
    if has_a_model:
        ant_nas.run_search(**options, time=100)
    else:
        with joined(SearchOptions(**options, time=100), Budget.begin(), n_workers=1):
            pass
    ant_nas.run_search(**options, time="10h")
    assert store.read_manifest(here / "run" / "best").preprocessing.inputs.shape == (3, 64, 64)


def test_a_run_keeps_its_widths_when_it_is_resumed_with_more_time(monkeypatch, here):
    monkeypatch.setattr(pace, "forward_seconds", lambda *_: 1.0)
    for time, changes in [(100, {}), ("100h", {}), ("100h", {"training.beta2": 0.999})]:
        options = SearchOptions(data=stripes(), out="run", time=time, set=changes)
        with joined(options, Budget.begin(), n_workers=1) as (problem, _, _):
            assert widths(problem.study, problem.data) == [16, 32, 64]
