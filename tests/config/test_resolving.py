"""A study is resolved once, and what is recorded is what ran."""

import copy
from dataclasses import replace
from functools import cache

import pandas as pd
import pytest

import ant_nas
from ant_nas.config import yaml_files
from ant_nas.config.problem import load_problem
from ant_nas.config.study import Facts, load_study, resolve
from ant_nas.config.study_files import read_study
from ant_nas.report.dashboard.note_store import read_note
from tests.support.data import QUICK_TAUGHT, TINY, Oracle, blobs_frame, problem_of, stripes, waves
from tests.support.signals import rhythms

EXITS = {"max_mean_macs": 10**9}
SPACES = [
    ("tabular", {}),
    ("tabular", {"teacher": "none"}),
    ("tabular", {"max_path_params": 10**9}),
    ("readable", {}),
    ("readable", {"teacher": "none"}),
    ("pretrained", {"backbone": None}),
    *((name, cap) for name in ("digits", "images", "mnist", "cifar10") for cap in ({}, EXITS)),
    ("signals", {"modules": {"root": "samples"}}),  # Statistics have no map to widen or to downsample.
]


@cache
def data_of(kind):
    if kind == "signals":
        return load_problem("signals", {}, rhythms(20, window=128)).data
    return (problem_of(waves(), "y") if kind == "table" else problem_of(stripes(20, (16, 16, 3)))).data


def test_the_list_of_spaces_is_whole():
    assert {name for name, _ in SPACES} == set(yaml_files.bundled("search_spaces"))


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize(("name", "overrides"), SPACES)
def test_every_dimension_of_a_bundled_space_changes_the_settings_that_run(name, overrides, on_gpu):
    study = load_study(name, overrides, on_gpu=on_gpu, traits={"classes"})
    data = data_of("table" if name == "readable" else study.settings.data.kind)
    data = data if study.settings.teacher == "none" else replace(data, synthetic=data.train)
    start = study.space.start()

    def ran(changes):
        params = study.space.draw(lambda d: changes.get(d.name, d.nearest(start.get(d.name))))
        return repr(study.plan(data, params).summary())

    for outer in study.space.dimensions:
        under = [(each, {outer.name: module}) for module, options in outer.given.items() for each in options]
        for dimension, choice in [(outer, {}), *under]:
            values = set(dimension.extremes())
            assert len({ran(choice | {dimension.name: value}) for value in values}) == len(values), dimension


def test_resolving_reads_no_file_and_changes_nothing(monkeypatch):
    study = read_study("images", {"max_mean_macs": 5000})
    before = copy.deepcopy(study)
    monkeypatch.setattr(yaml_files, "read", None)
    first, second = (resolve(study, Facts(on_gpu=True, traits={"classes"})) for _ in range(2))
    assert (first, study) == (second, before)
    assert first.settings.growth.actions == ("exit",)


def test_a_users_own_dropout_fades_under_a_teacher_but_does_not_vanish():
    problem = problem_of(waves(), "y", **{"modules.transformer.dropout": 0.4})
    plan = problem.study.plan(replace(problem.data, synthetic=problem.data.train))
    assert plan.layout.chain().edge[0].options["dropout"] == 0.4 / 16


@pytest.mark.usefixtures("here", "no_report")
@pytest.mark.parametrize(
    ("n_rows", "options"),
    [(200, {"teacher": Oracle(shift=9)}), (20, {}), (200, {"set": {"training.synthetic_share": 0}})],
    ids=["dropped", "too few rows", "no synthetic rows"],
)
def test_a_search_that_has_no_teacher_after_all_is_one_that_asked_for_none(n_rows, options):
    brief = {key: value for key, value in QUICK_TAUGHT.items() if key != "training.batch_size"}
    common = {"data": waves(n_rows), "target": "y", "trials": 2} | options
    common["set"] = brief | options.get("set", {}) | {"refinement.final_factor": 0}
    asked = ant_nas.run_search(**common, out="asked")
    alone = ant_nas.run_search(**common | {"teacher": "none"}, out="alone")
    assert asked.summary["best"] == alone.summary["best"]
    assert asked.summary["best"]["settings"]["training.optimizer"] == "muon"


@pytest.mark.usefixtures("here", "no_report")
def test_a_run_without_its_teacher_keeps_its_own_defaults_too(request):
    options = {"data": waves(20), "target": "y", "out": "run", "set": QUICK_TAUGHT | {"space": {}}}
    ant_nas.run_search(**options, trials=1)
    request.getfixturevalue("later_defaults")
    ant_nas.run_search(**options, trials=2)
    assert list(pd.read_csv("run/trials.csv")["ran.solver"]) == ["linear", "linear"]


def test_a_capped_trial_shows_the_width_that_its_tree_has(here):
    settings = {key: value for key, value in TINY.items() if "width" not in key}
    result = ant_nas.run_search(data=blobs_frame(), target="kind", trials=1, max_path_params=70, set=settings)
    (width,) = result.model.trees[0].root.transformers[0].out_shape
    shown = result.summary["best"]["settings"]["transformers"]
    assert width < 10 < result.summary["best"]["params"]["transformer.dense.width"]
    assert shown.startswith(f"ramps(width={width},")
    assert pd.read_csv(result.out / "trials.csv")["ran.transformers"][0] == shown
    assert result.study.trials[0].user_attrs["settings"]["transformers"] == shown
    assert shown in (result.out / "report.html").read_text()
    note = read_note(result.study._storage, result.study._study_id, result.study.trials[0]._trial_id)
    assert shown in note.replace("\\", "")


@pytest.mark.parametrize("option", ["modules.root.kernel", "modules.transformer.kernel"])
def test_an_option_of_an_image_studys_module_changes_nothing_else(option):
    problem = problem_of(stripes(20), **{option: 5})
    edge = problem.study.plan(problem.data).layout.root().edge
    assert len(edge) == 3
    assert edge[0].options["kernel"] == 5
