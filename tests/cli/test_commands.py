import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest

import ant_nas
from ant_nas.cli import main
from ant_nas.common.errors import hide_passwords
from ant_nas.common.spreadsheet import to_csv
from tests.support.data import QUICK_FLAGS, blobs_frame, write_class_folders

TABLE = ["--data", "blobs.csv", "--target", "kind"]


@pytest.fixture
def run(capsys):
    def run(*arguments, exit_code=0):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        captured = capsys.readouterr()
        assert code == exit_code, captured.err
        return captured

    return run


def test_a_table_from_search_to_export(table, run):
    out, err = run("search", *TABLE, "--trials", 1, *QUICK_FLAGS)
    assert "Classification (3 classes: ant, bee, wasp)" in err
    assert "trial-0: validation NLL" in err
    assert "\x1b" not in out + err
    for expected in ("ramps-8", "test error", "multiply-accumulates", "ant-nas predict runs/blobs/best"):
        assert expected in out

    predictions, frame = (
        pd.read_csv(io.StringIO(run("predict", "runs/blobs/best", "--data", table).out)),
        blobs_frame(),
    )
    assert list(predictions) == ["prediction", "prob_ant", "prob_bee", "prob_wasp"]
    error = (predictions.prediction != frame.kind).mean()
    assert json.loads(run("evaluate", "runs/blobs", "--data", table, "--json").out)["single"][
        "error"
    ] == pytest.approx(error)
    assert f"{error:.2%}" in run("evaluate", "runs/blobs", "--data", table).out

    story = run("explain", "runs/blobs", "--data", table, "--row", 2, "--output", "why.csv").out
    assert f"Input 2: {predictions.prediction[1]} (" in story
    assert (pd.read_csv("why.csv").verdict != "correct").mean() == pytest.approx(error)
    assert "model.pt2.json" in run("export", "runs/blobs", "--output", "model.pt2").out


@pytest.mark.usefixtures("no_report")
def test_images_get_a_file_column(here, run):
    write_class_folders(here / "photos", names=("=1+1", "007"), n=60)
    run("search", "--data", "photos/", "--trials", 1, *QUICK_FLAGS)
    run(
        "predict", "runs/photos/best", "--data", "photos/007", "--output", "out/p.csv", "--inference", "multi"
    )
    predictions = pd.read_csv("out/p.csv", dtype=str)
    assert list(predictions) == ["file", "prediction", "prob_007", "prob_=1+1"]
    assert list(predictions.file) == [f"{n:04}.png" for n in range(1, 60, 2)]
    assert set(predictions.prediction) == {"007"}
    assert "\n0000.png,'=1+1," in run("predict", "runs/photos", "--data", "photos/=1+1/0000.png").out
    assert (
        "no targets to compare with"
        in run("evaluate", "runs/photos", "--data", "photos/007", exit_code=2).err
    )


@pytest.mark.usefixtures("no_report")
def test_regression_has_a_column_for_each_target_and_mse(table, run):
    run("search", "--data", table, "--target", "b", "a", "--trials", 1, "--set", "split.test=0", *QUICK_FLAGS)
    assert run("predict", "runs/blobs", "--data", table).out.startswith("b,a\n")
    best = json.loads((table.parent / "runs/blobs/result.json").read_text())["best"]
    assert (best["test"], list(best["validation"]["single"])) == (None, ["nll", "mse", "rmse", "mae", "r2"])


@pytest.mark.usefixtures("no_report")
def test_digits_is_learned_in_one_trial(here, run):
    run("search", "--study", "digits", "--trials", 1, "--set", "refinement.final_factor=0")
    assert (
        json.loads((here / "runs/digits/result.json").read_text())["best"]["test"]["single"]["error"] <= 0.03
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search"], "Give --data PATH, or a --study"),
        (["search", "--study", "cifar"], "Did you mean 'cifar10'"),
        (["search", "--data", "blob.csv"], "blob.csv does not exist. Did you mean 'blobs.csv'"),
        (["search", "--data", "blobs.csv"], "with --target. It has: a, b, colour, kind"),
        (["search", "--data", "blobs.csv", "--target", "kidn"], "Did you mean 'kind'"),
        (["search", "--data", "."], "holds no images"),
        (["search", *TABLE, "--task", "regression"], "row 2, column 'kind'"),
        (["search", *TABLE, "--study", "mnist"], "is for images"),
        (["search", *TABLE, "--time", "soon"], "like 90s, 10m or 2h"),
        (["search", *TABLE, "--trials", "0"], "at least 1"),
        (["search", *TABLE, "--set", "recipe"], "KEY=VALUE"),
        (["search", *TABLE, "--set", "data=3"], "expected keys and values"),
        (["search", *TABLE, "--set", "growth.action=[deepen]"], "Did you mean 'actions'"),
        (["search", *TABLE, "--set", "modules.router=conv"], "it needs images"),
        (["search", *TABLE, "--set", "time=null"], "would never end"),
        (["search", *TABLE, "--max-path-params", "5"], "No model fits the cap"),
        (["search", *TABLE, "--device", "cuda:99"], "--device cuda:99"),
        (["search", *TABLE, "--name", "../up"], "without slashes"),
        (["search", *TABLE, "--out", "blobs.csv"], "is a file"),
        (["search", *TABLE, "--out", "blobs.csv/run"], "blobs.csv/run"),
        (["search", *TABLE, "--storage", "sqlite://"], "cannot live in memory"),
        (["predict", "nowhere", "--data", "blobs.csv"], "nowhere does not exist"),
        (["predict", "nowhere", "--data", "blobs.csv", "--output", "blobs.csv"], "would overwrite the data"),
        (["report", "."], "not a run's folder"),
        (["dashboard", "nowhere"], "not a run's folder"),
    ],
)
def test_bad_input_exits_2_with_the_cause_and_leaves_nothing(table, run, arguments, message):
    assert message in run(*arguments, exit_code=2).err
    assert list(table.parent.iterdir()) == [table]


def test_list(run):
    out = run("list").out
    assert all(
        f"\n  {name} " in out
        for name in ("digits", "mnist", "cifar10", "sarcos", "images", "tabular", "conv")
    )


def output_and_imports(module, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", module, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("module", ["ant_nas", "ant_nas.search"])
def test_help_imports_nothing_heavy(module):
    output, imported = output_and_imports(module, "--help")
    assert output.startswith("usage: ant-nas")
    assert "argparse" in imported
    assert not imported & {"torch", "optuna", "pandas", "numpy", "pydantic"}


def test_a_terminal_gets_a_live_view_with_the_time_left_and_the_compiler_is_not_imported(table):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-X", "importtime", "-m", "ant_nas.search", *TABLE, *QUICK_FLAGS]
    command += ["--time", "10m", "--trials", "1"]
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert "s left · trials done" in shown.decode()
    assert b"torch.nn" in shown
    assert b"torch._dynamo" not in shown
    assert ant_nas.load("runs/blobs").labels == ["ant", "bee", "wasp"]


@pytest.mark.parametrize(
    "url", ["me:{}@host/db", "me@server:{}@host:5432/db", ":{}@host", "host/db?password={}&sslmode=require"]
)
@pytest.mark.parametrize("password", ["hunter2", "my hunter2", "a@hunter2", "a/b:hunter2"])
def test_passwords_are_hidden(url, password):
    hidden = hide_passwords(f"--storage=postgresql://{url.format(password)}")
    assert hidden == hide_passwords(hidden) == f"--storage=postgresql://{url.format('***')}"


def test_whole_numbers_stay_whole_beside_empty_cells():
    assert to_csv(pd.DataFrame([{"a": 1, "b": 2}, {"a": 3}], dtype=object)) == "a,b\n1,2\n3,\n"


def test_only_text_that_a_spreadsheet_would_run_is_quoted():
    cells = ["=A1", "+cmd|x", "-2+3", "@SUM(A1)", "-5", "+1.5e3", "-", "007", "a=b"]
    expected = ["'=h", "'=A1", "'+cmd|x", "'-2+3", "'@SUM(A1)", "-5", "+1.5e3", "-", "007", "a=b"]
    assert to_csv(pd.DataFrame({"=h": cells})).splitlines() == expected
