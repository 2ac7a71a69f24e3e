"""What earlier releases stored, and the calls that were written against them. Nothing here may change."""

import inspect
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import ant_nas
from ant_nas.cli import main
from ant_nas.cli.parser import build_parser

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=sorted(path.name for path in FIXTURES.glob("format-*")))
def stored(request, here):
    shutil.copytree(FIXTURES / request.param, here, dirs_exist_ok=True)
    return here


@pytest.mark.parametrize("inference", ["single", "multi"])
@pytest.mark.parametrize(("model", "data"), [("run", "table.csv"), ("image-model", "images.npz")])
def test_a_stored_model_predicts_what_it_did(stored, model, data, inference):
    found = ant_nas.load(model).predict_frame(data, inference=inference)
    expected = pd.read_csv(f"{model}-{inference}.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4, rtol=1e-4)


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


def test_released_names_arguments_and_flags_still_exist():
    released = json.loads((FIXTURES / "interface.json").read_text())
    for name, arguments in released["python"].items():
        subject = ant_nas
        for part in name.split("."):
            subject = getattr(subject, part)
        assert set(arguments) <= set(inspect.signature(subject).parameters if arguments else ()), name
    (commands,) = build_parser()._subparsers._group_actions
    for command, flags in released["commands"].items():
        assert set(flags) <= set(commands.choices[command]._option_string_actions), command
