"""What earlier releases stored, and the calls that were written against them. Nothing here may change."""

import json
import pickle
import shutil
from importlib.util import find_spec

import pandas as pd
import pytest
from sklearn.base import clone

import ant_nas
import ant_nas.nni
from ant_nas.cli import main
from ant_nas.cli.parser import build_parser
from ant_nas.config import yaml_files
from ant_nas.config.study import load_study
from ant_nas.model.modules import registry
from tests.support.data import FIXTURES, QUICK_TAUGHT
from tests.support.processes import studies_of
from tests.support.services import need
from tests.support.signatures import parameters_of
from tests.support.stored import assert_predicts

MODELS = [
    ("run", "table.csv"),
    ("image-model", "images.npz"),
    ("table-model", "few-kinds.csv"),
    ("finished-run", "few-kinds.csv"),
]
IMAGE_MODELS_2 = ["exits-model", "backbone-model", "stopped-run"]


@pytest.fixture
def stored(here):
    shutil.copytree(FIXTURES / "format-1", here, dirs_exist_ok=True)
    return here


@pytest.fixture
def stored_2(here):
    shutil.copytree(FIXTURES / "format-2", here, dirs_exist_ok=True)


@pytest.mark.usefixtures("stored_2")
@pytest.mark.parametrize(
    ("name", "data"),
    [("taught-run", "few-kinds.csv"), *((name, "images.npz") for name in IMAGE_MODELS_2)],
)
def test_int8_exits_and_a_backbone_of_format_2_predict_what_they_did(name, data):
    if name == "backbone-model":
        need(find_spec("timm"), "timm")
    assert_predicts(ant_nas.load(name), data, f"{name}.csv")


@pytest.mark.usefixtures("stored_2")
def test_pickles_of_format_2_predict_what_they_did(here):
    model, result, classifier, regressor = (
        pickle.loads((here / f"{name}.pickle").read_bytes())
        for name in ("exits-model", "result", "classifier", "regressor")
    )
    assert_predicts(model, "images.npz", "exits-model.csv")
    assert_predicts(result.model, "few-kinds.csv", "taught-run.csv")
    assert result.study.best_trial.number == result.summary["best"]["trial"]
    x, expected = pd.read_csv("few-kinds.csv"), pd.read_csv("estimators.csv")
    assert classifier.predict_proba(x)[:, 0] == pytest.approx(expected.classifier, abs=1e-4)
    assert regressor.predict(x) == pytest.approx(expected.regressor, abs=1e-4)


@pytest.mark.usefixtures("stored_2", "later_defaults", "no_report")
def test_a_taught_run_of_format_2_goes_on_with_its_teacher(here):
    before = json.loads((here / "taught-run/result.json").read_text())
    after = ant_nas.run_search(study="kinds.yaml", trials=3, out="taught-run").summary
    assert sum(after["trials"].values()) == 3
    assert after["teacher"]["test"] == pytest.approx(before["teacher"]["test"], abs=1e-4)
    assert (after["metric"], after["weighted"], after["best"]["precision"]) == ("f1", True, "int8")


@pytest.mark.usefixtures("stored_2", "later_defaults", "no_report")
def test_a_run_of_format_2_resumes_in_mid_refinement(caplog):
    before = studies_of("stopped-run")
    assert before["stripes"][1].state.name == "WAITING"
    assert (
        ant_nas.run_search(study="stripes.yaml", trials=2, out="stopped-run").summary["trials"]["complete"]
        == 2
    )
    assert studies_of("stopped-run")["stripes/growth/1"] == before["stripes/growth/1"]
    assert "damaged" not in caplog.text


@pytest.mark.parametrize(("name", "interval"), [("threshold-model", None), ("skewed-model", 0.9)])
def test_a_model_of_format_2_predicts_what_it_did(name, interval):
    folder = FIXTURES / "format-2"
    model = ant_nas.load(folder / name)
    found = model.predict_frame(folder / "rows.csv", interval=interval)
    pd.testing.assert_frame_equal(found, pd.read_csv(folder / f"{name}.csv"), check_dtype=False, rtol=1e-4)
    assert model.validation["single"]["nll"] > 0


def test_a_model_of_format_1_has_no_validation_scores_but_has_intervals(stored):
    model = ant_nas.load("run")
    assert (model.validation, model.thresholds) == (None, None)
    lower, upper = model.predict_interval("table.csv")
    assert ((lower < model.predict("table.csv")) & (model.predict("table.csv") < upper)).all()


@pytest.mark.parametrize("inference", ["single", "multi"])
@pytest.mark.parametrize(("model", "data"), MODELS)
def test_a_stored_model_predicts_what_it_did(stored, model, data, inference):
    found = ant_nas.load(model).predict_frame(data, inference=inference)
    expected = pd.read_csv(f"{model}-{inference}.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4, rtol=1e-4)


@pytest.mark.usefixtures("no_report")
def test_a_stored_run_reports_and_resumes_its_unfinished_tree(stored, caplog):
    assert main(["report", "run"]) == 0
    before = pd.read_csv("run/trials.csv")
    assert list(before["state"]) == ["complete", "waiting"]
    assert (stored / "run/checkpoints/trial-1.safetensors").exists()

    ant_nas.run_search(study="study.yaml", out="run", trials=3)
    after = pd.read_csv("run/trials.csv")
    assert list(after["state"]) == ["complete"] * 3
    assert after["val_nll"][0] == before["val_nll"][0]
    assert "damaged" not in caplog.text
    assert json.loads((stored / "run/result.json").read_text())["best"]["test"]["single"]["mse"] > 0


@pytest.mark.parametrize(("model", "data"), MODELS[1:3])
@pytest.mark.filterwarnings("error")
def test_a_pickled_model_predicts_what_it_did_and_can_be_stored_again(stored, model, data):
    opened = pickle.loads((stored / f"{model}.pickle").read_bytes())
    opened.save("again")
    for each in (opened, pickle.loads(pickle.dumps(opened)), ant_nas.load("again")):
        expected = pd.read_csv(f"{model}-single.csv")
        pd.testing.assert_frame_equal(each.predict_frame(data), expected, check_dtype=False, atol=1e-4)
        assert each.costs == ant_nas.load(model).costs


def test_pickled_estimators_predict_what_they_did_and_fit_again(stored):
    frame, expected = pd.read_csv("kinds.csv"), pd.read_csv("estimators.csv")
    classifier, regressor = (pickle.loads((stored / f"{name}.pickle").read_bytes()) for name in expected)
    x = frame.drop(columns="kind")
    assert classifier.predict_proba(x[:12])[:, 0] == pytest.approx(expected.classifier, abs=1e-4)
    assert regressor.predict(frame.drop(columns="a")[:12]) == pytest.approx(expected.regressor, abs=1e-4)
    again = clone(classifier).set_params(set=classifier.set | QUICK_TAUGHT)
    assert set(again.fit(x, frame.kind).predict(x)) <= set(frame.kind)


@pytest.mark.usefixtures("no_report")
def test_a_finished_run_gives_its_results_again(stored):
    before = json.loads((stored / "finished-run/result.json").read_text())
    after = ant_nas.run_search(study="kinds.yaml", trials=2, out="finished-run").summary
    assert before["best"].items() <= after["best"].items()
    assert after["trials"] == before["trials"]


@pytest.mark.usefixtures("no_report")
def test_a_run_that_was_killed_in_mid_growth_ends_as_one_that_was_not(stored, later_defaults):
    before = studies_of("killed-run")["kinds/growth/0"]
    assert [trial.state.name for trial in before] == ["COMPLETE", "COMPLETE", "RUNNING"]
    ant_nas.run_search(study="kinds.yaml", trials=2, out="killed-run")
    after = studies_of("killed-run")["kinds/growth/0"]
    assert after[:2] == before[:2]
    assert [t.params for t in after] == [t.params for t in studies_of("finished-run")["kinds/growth/0"]]
    found, expected = (pd.read_csv(f"{run}/trials.csv") for run in ("killed-run", "finished-run"))
    assert [name for name in found if not name.startswith("ran.")] == list(expected)
    assert found.val_nll[0] == pytest.approx(expected.val_nll[0], rel=0.02)


@pytest.mark.parametrize("file", ["interface.json", "format-2/interface.json", "format-3/interface.json"])
def test_released_names_arguments_and_flags_still_exist(file):
    released = json.loads((FIXTURES / file).read_text())
    for name, arguments in released["python"].items():
        if name.startswith("nni.") and not find_spec("nni"):
            continue
        subject = ant_nas
        for part in name.split("."):
            subject = getattr(subject, part)
        assert set(arguments) - {"self"} <= set(parameters_of(subject) if arguments else ()), name
    (commands,) = build_parser()._subparsers._group_actions
    for command, flags in released["commands"].items():
        assert set(flags) <= set(commands.choices[command]._option_string_actions), command


def test_released_study_keys_modules_and_bundled_files_still_exist():
    released = json.loads((FIXTURES / "format-3/interface.json").read_text())
    settings = load_study("tabular", {}).settings.model_dump()
    for section, keys in released["study_keys"].items():
        assert set(keys) <= set(settings[section] if section else settings), section
    for role, modules in released["modules"].items():
        for name, options in modules.items():
            assert set(options) <= set(registry.options(role, name)), name
    for kind, names in released["bundled"].items():
        assert set(names) <= set(yaml_files.bundled(kind))
