"""ant-nas replaces or deletes only what it wrote itself."""

import re
import shutil

import pytest

import ant_nas
from ant_nas.cli import main
from tests.support.data import QUICK_FLAGS, TINY, blobs_frame, problem_of
from tests.support.trees import random_model

OUTPUTS = ["report.html", "result.json", "trials.csv", "best/model.json", "run.json"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def put(path, text='{"format": 1, "mine": true}'):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def search(out):
    return ant_nas.run_search(data=blobs_frame(), target="kind", trials=2, out=out, set=TINY)


@pytest.fixture(scope="module")
def models():
    return [random_model(problem_of(blobs_frame(), "kind"), seed, depth=1) for seed in range(2)]


@pytest.mark.parametrize("name", [*OUTPUTS, "models", "models/trial-0", "checkpoints/final-3.safetensors"])
def test_a_new_search_refuses_a_folder_before_it_changes_anything(name, tmp_path):
    put(tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(ant_nas.InputError, match=re.escape(f"{tmp_path / name} exists already")):
        search(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_resumed_search_refuses_a_file_that_has_taken_the_place_of_its_own(name, table_run, tmp_path):
    out = shutil.copytree(table_run.out, tmp_path / "run")
    put(out / name)
    before = contents(out)
    with pytest.raises(ant_nas.InputError, match=re.escape(name)):
        search(out)
    assert contents(out) == before


def test_the_input_is_not_replaced(here, capsys):
    blobs_frame().to_csv("trials.csv", index=False)
    before = contents(here)
    assert main(["search", "--data", "trials.csv", "--target", "kind", "--out", ".", *QUICK_FLAGS]) == 2
    assert "trials.csv exists already" in capsys.readouterr().err
    assert contents(here) == before


def test_a_search_leaves_all_other_files_in_its_folder(tmp_path):
    names = ["notes.txt", "models/mine.pt", "best/weights-00000000.safetensors", "checkpoints/epoch-3.ckpt"]
    own = {path: path.read_bytes() for path in (put(tmp_path / name) for name in names)}
    search(tmp_path)
    assert own.items() <= contents(tmp_path).items()


def test_the_report_command_leaves_a_users_report(table_run, tmp_path):
    out = shutil.copytree(table_run.out, tmp_path / "run")
    put(out / "report.html", "<h1>Mine</h1>")
    assert main(["report", str(out)]) == 2
    assert (out / "report.html").read_text() == "<h1>Mine</h1>"


def test_saving_removes_only_the_weights_of_the_model_that_it_replaces(models, tmp_path):
    mine = put(tmp_path / "weights-epoch010.safetensors")
    models[0].save(tmp_path)
    (first,) = set(tmp_path.glob("weights-*")) - {mine}
    models[1].save(tmp_path)
    assert (mine.exists(), first.exists(), len(list(tmp_path.iterdir()))) == (True, False, 3)


@pytest.mark.parametrize("pattern", ["model.json", "weights-*"])
def test_saving_refuses_another_programs_file_of_the_same_name(pattern, models, tmp_path):
    models[0].save(tmp_path / "first")
    mine = put(tmp_path / "second" / next((tmp_path / "first").glob(pattern)).name)
    before = contents(tmp_path)
    with pytest.raises(ant_nas.InputError, match=mine.name):
        models[0].save(tmp_path / "second")
    assert contents(tmp_path) == before


def test_an_export_replaces_its_own_description_only(models, tmp_path):
    for _ in range(2):
        description = models[0].export(tmp_path / "model.pt2")
    put(description)
    before = contents(tmp_path)
    with pytest.raises(ant_nas.InputError, match=re.escape("model.pt2.json exists already")):
        models[1].export(tmp_path / "model.pt2")
    assert contents(tmp_path) == before
