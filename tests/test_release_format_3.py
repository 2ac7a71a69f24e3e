"""What format 3 added: its models, pickles, runs, study files and C header. Nothing here may change."""

import logging
import pickle
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import ant_nas
from ant_nas.cli import main
from ant_nas.config.nesting import flatten
from ant_nas.config.problem import load_problem
from tests.support.compilers import call
from tests.support.processes import studies_of
from tests.support.stored import assert_predicts, copy_fixtures, result_of, resumed, words_of


@pytest.fixture(autouse=True)
def _stored(here, caplog):
    copy_fixtures("format-3", here)
    caplog.set_level(logging.INFO, "ant_nas")


def unpickled(name):
    return pickle.loads(Path(f"{name}.pickle").read_bytes())


def leaves_of(value, path=()):
    """The plain values of nested JSON, each by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, each in items for key, leaf in leaves_of(each, (*path, name)).items()}


def assert_says_again(summary, before):
    """A later release may add keys to `result.json`, reword its warnings and write other C."""
    found = leaves_of(summary)
    for path, value in leaves_of(before | {"warnings": []}).items():
        assert path in found
        if path[-1] not in ("seconds", "bytes", "working_bytes", "instructions"):
            expected = pytest.approx(value, rel=1e-3, abs=1e-4) if isinstance(value, float) else value
            assert found[path] == expected, path


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [
        ("int8-model", "images.npz", {}),
        ("lookup-model", "few-visits.csv", {}),
        ("readable-model", "few-visits.csv", {"interval": 0.9}),
        ("refitted-model", "few-visits.csv", {"interval": 0.9}),
        ("statistics-model", "new-wand.csv", {}),
        ("samples-model", "new-wand.csv", {}),
        ("audio-model", "tones", {}),
        ("folded-run", "few-visits.csv", {}),
    ],
)
def test_a_model_predicts_what_it_did_and_can_be_stored_again(name, data, options):
    model = ant_nas.load(name)
    assert_predicts(model, data, f"{name}.csv", **options)
    model.save("again")
    assert_predicts(ant_nas.load("again"), data, f"{name}.csv", **options)


def test_a_blended_teacher_predicts_what_it_did():
    assert_predicts(ant_nas.load("folded-run/teacher"), "few-visits.csv", "teacher.csv")


def test_a_readable_tree_has_the_words_and_the_constants_that_it_had():
    text = str(ant_nas.load("readable-model"))
    for part in ("smoker is yes", "38.1 if ward is north", "44 if dose is missing", "age 50; dose 5"):
        assert part in text


def test_a_pickled_model_and_a_pickled_result_predict_what_they_did():
    assert_predicts(unpickled("audio-model"), "tones", "audio-model.csv")
    result = unpickled("result")
    assert_predicts(result.model, "few-visits.csv", "folded-run.csv")
    assert result.summary == result_of("folded-run")
    assert result.study.best_trial.number == result.summary["best"]["trial"]


def test_pickled_estimators_keep_their_answers_their_frontier_and_their_folds():
    classifier, regressor = unpickled("classifier"), unpickled("regressor")
    x, expected = pd.read_csv("few-visits.csv")[classifier.feature_names_in_], pd.read_csv("estimators.csv")
    assert classifier.predict_proba(x)[:, 0] == pytest.approx(expected.classifier, abs=1e-4)
    cheapest = classifier.frontier_[-1]["model"]
    assert cheapest.predict_proba(x)[:, 0] == pytest.approx(expected.cheapest, abs=1e-4)
    assert regressor.predict(x) == pytest.approx(expected.regressor, rel=1e-4)
    assert [fold["n_groups"] for fold in regressor.folds_["each"]] == [10, 10]
    assert {"frontier": "terms", "max_terms": 3}.items() <= clone(classifier).get_params().items()
    assert {"group": "patient", "folds": 2, "refit": True}.items() <= clone(regressor).get_params().items()


def test_a_taught_run_with_groups_folds_and_a_refit_gives_its_results_again_and_goes_on(caplog):
    before, splits = result_of("folded-run"), pd.read_csv("folded-run/splits.csv")
    again = resumed("folded-run", study="visits.yaml", trials=1)
    assert_says_again(again.summary, before)
    assert_predicts(again.model, "few-visits.csv", "folded-run.csv")
    pd.testing.assert_frame_equal(pd.read_csv("folded-run/splits.csv")[list(splits)], splits)

    # Folds of a new winner would each train a teacher, which takes long.
    after = resumed("folded-run", study="visits.yaml", trials=2, set={"folds": None}).summary
    assert after["trials"]["complete"] + after["trials"]["pruned"] == 2
    assert after["teacher"]["validation"] == pytest.approx(before["teacher"]["validation"], abs=1e-4)
    assert "Training a teacher" not in caplog.text


@pytest.mark.usefixtures("no_report")
def test_a_finished_frontier_gives_its_refitted_models_again():
    before = result_of("frontier-run")
    summary = ant_nas.run_search(study="frontier.yaml", out="frontier-run", refit=True).summary
    assert_says_again(summary, before)
    expected = pd.read_csv("frontier-run.csv")
    assert [point["model"] for point in summary["pareto"]] == list(expected)
    for folder, answers in expected.items():
        found = ant_nas.load(f"frontier-run/{folder}").predict("few-visits.csv")
        assert found == pytest.approx(answers, rel=1e-4)


def test_a_frontier_that_was_killed_in_mid_growth_ends_as_one_that_was_not(caplog):
    out = "killed-frontier-run"
    assert [trial.state.name for trial in studies_of(out)["frontier"]] == ["COMPLETE", "COMPLETE", "RUNNING"]
    summary = resumed(out, study="frontier.yaml").summary
    assert summary["frontier"]["caps"] == result_of("frontier-run")["frontier"]["caps"]
    found, expected = (pd.read_csv(f"{run}/trials.csv") for run in (out, "frontier-run"))
    columns = ["state", "cap", "parent", "cost"]
    pd.testing.assert_frame_equal(found[columns], expected[columns])
    assert found.val_nll[2] == pytest.approx(expected.val_nll[2], rel=0.02)
    assert "damaged" not in caplog.text


def test_a_study_file_for_signals_means_what_it_did():
    problem = load_problem("wand.yaml", {}, None)
    settings = flatten(problem.study.settings.model_dump(mode="json"))
    expected = {"max_ram": 8000, "augment.slide": 0.05, "augment.tilt": 0.1, "augment.gain": 0.2}
    expected |= {"augment.rotate": 5, "training.label_smoothing": 0.02}  # from the sections that apply
    assert expected.items() <= settings.items()
    assert settings["training.batch_size"] not in (8, 12, 16, 24), "the other sections do not"
    assert list(problem.study.space.portfolio()[-1].values()) == [0.04]
    windowing = problem.data.preprocessing.inputs.windowing
    assert (windowing.window, windowing.hop, windowing.rate) == (32, 16, 50)


def test_a_study_file_for_a_readable_tree_grows_one():
    model = ant_nas.grow(study="readable.yaml")
    assert 0 < model.costs["terms"]["max_path"] <= 5


def test_a_c_program_compiles_against_a_new_export_and_prints_what_it_did(here):
    folder = here / "c-program"
    sources = {"lookup": "visits.c", "int8": "picture.c", "statistics": "wand.c", "audio": "tones.c"}
    for model, name in sources.items():
        assert main(["export", f"{model}-model", "--output", str(folder / name)]) == 0
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-DVISITS_SELF_TEST", "-DWAND_SELF_TEST"]
    call(folder, "gcc", *flags, "main.c", *sources.values(), "-lm", "-o", "main")
    expected = words_of((folder / "output.txt").read_text())
    assert words_of(call(folder, folder / "main")) == pytest.approx(expected, abs=1e-4)
