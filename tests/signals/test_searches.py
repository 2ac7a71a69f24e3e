"""Searches on signals, through each way in. tests/test_guides.py runs the commands."""

import numpy as np
import pytest

import ant_nas
from ant_nas.config.study import load_study
from ant_nas.data.signals.simulated import simulated_gestures
from ant_nas.model.modules.signals import FRONT_ENDS
from ant_nas.report.files import read_profile
from ant_nas.search.run.folder import RunFolder
from tests.support.signals import BRIEF, rhythms


@pytest.mark.parametrize("traits", [set(), {"sound"}, {"aligned"}])
def test_the_first_trials_include_plain_statistics_which_suit_what_a_forest_suits(traits):
    space = load_study("signals", {}, traits={"classes", *traits}).space
    roots = [space.configure(params).modules.root for params in space.portfolio()]
    assert any(root.name == "statistics" and not root.options["carry"] for root in roots)
    assert space.distributions_by_name()["root"].choices == ("statistics", "samples", "log_mel")
    assert {root.name for root in roots} == set(FRONT_ENDS) or "aligned" in traits


def test_the_estimators_learn_a_class_and_a_quantity():
    x, y = rhythms()
    new_x, new_y = rhythms(seed=1)
    classifier = ant_nas.ANTClassifier(window=32, set=BRIEF).fit(x, y, groups=np.arange(120) // 12)
    assert classifier.score(new_x, new_y) > 0.9
    strength = np.linspace(1, 3, 120)
    regressor = ant_nas.ANTRegressor(study="signals", set=BRIEF).fit(x[..., 0] * strength[:, None], strength)
    assert regressor.score(new_x[..., 0] * strength[:, None], strength) > 0.6


@pytest.mark.usefixtures("no_report")
def test_a_run_keeps_its_caps_shows_which_windows_leave_early_and_refuses_another_window(here):
    settings = BRIEF | {"growth.max_leaves": 2, "augment.rotate": 0}
    options = {"data": simulated_gestures(5, seconds=6), "target": "gesture", "group": "person", "out": "run"}
    options |= {"max_mean_macs": 6_000, "max_ram": "4KB", "precision": "int8", "trials": 1, "set": settings}
    run = ant_nas.run_search(window="1s", **options)
    best = run.summary["best"]
    assert best["macs"]["single"] <= 6_000 < best["macs"]["max_path"]
    assert best["working_bytes"] <= 4_000
    assert best["refitted"]
    profile = read_profile(RunFolder(run.out), "trial-0")
    assert [len(profile.nodes[leaf].examples) > 0 for leaf in "LR"] == [True, True]

    new = simulated_gestures(2, seconds=2, seed=1)
    explained = run.model.explain(new).inputs
    assert explained[["person", "start", "end"]].equals(run.model.predict_frame(new).iloc[:, :3])
    assert explained.groupby("person").start.max().tolist() == [14, 14]
    with pytest.raises(ant_nas.InputError, match="the data"):
        ant_nas.run_search(window="0.9s", **options)
    with pytest.raises(ant_nas.InputError, match="model takes windows of 50 samples"):
        ant_nas.grow(data=new, window=100, set={"grow_from": "run"})


def test_a_users_own_transformer_follows_the_statistics():
    settings = BRIEF | {"modules.transformer": {"name": "dense", "width": 8}, "growth.max_transformers": 2}
    (tree,) = ant_nas.grow(data=rhythms(), window=32, set=settings).trees
    assert [part.spec.name for part in tree.root.transformers] == ["statistics", "dense"]


def test_a_cap_that_leaves_no_front_end_and_a_study_of_another_kind_are_refused():
    with pytest.raises(ant_nas.InputError, match="cheaper front end"):
        ant_nas.grow(data=rhythms(), window=32, max_path_macs=500)
    with pytest.raises(ant_nas.InputError, match="are for signals"):
        ant_nas.grow(data=rhythms(), window=32, study="images")
