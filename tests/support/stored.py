"""Checks of what a release stored in `tests/fixtures/`."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd

import ant_nas
from tests.support.data import FIXTURES
from tests.support.processes import studies_of


def copy_fixtures(name, folder):
    shutil.copytree(FIXTURES / name, folder, dirs_exist_ok=True)
    for beat in folder.glob("*/.live/*.beat"):
        os.utime(beat, (0, 0))  # another host's worker counts as alive while its heartbeat is new


def assert_predicts(model, data, expected, **options):
    found = model.predict_frame(data, **options)
    pd.testing.assert_frame_equal(found, pd.read_csv(expected), check_dtype=False, atol=1e-4, rtol=1e-4)


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def result_of(out):
    return json.loads(Path(out, "result.json").read_text())


def finished_trials(out):
    """By study and number. A later release may add attributes to them."""
    return {
        (name, trial.number): (trial.state, trial.params, trial.values, trial.datetime_complete)
        for name, trials in studies_of(out).items()
        for trial in trials
        if trial.state.is_finished()
    }


def resumed(out, **options):
    """Resume a run, and check that it keeps its finished trials, its models and its teacher."""
    trials, files = finished_trials(out), files_in(f"{out}/models") | files_in(f"{out}/teacher")
    Path(out, "report.html").unlink(missing_ok=True)
    result = ant_nas.run_search(out=out, **options)
    assert trials.items() <= finished_trials(out).items()
    assert [path for path, content in files.items() if path.read_bytes() != content] == []
    for folder in Path(out, "models").iterdir():
        assert ant_nas.load(folder).labels == result.model.labels
    assert result.summary["trials"]["failed"] == 0
    assert not list(Path(out).glob("checkpoints/*.safetensors"))
    assert "<svg" in Path(out, "report.html").read_text("utf-8")
    return result


def words_of(text):
    """Those with a decimal point as numbers, since compilers round differently."""
    return [float(word) if "." in word else word for word in text.split()]
