"""Where predictions go, and runs whose data or database has changed."""

import gzip
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ant_nas
from ant_nas.api import runs
from ant_nas.cli import main
from ant_nas.data.readers.tables import delimited
from ant_nas.data.tables import inference
from tests.support.data import TINY, blobs_frame, problem_of

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def predict(table, table_run):
    def run(output):
        assert main(["predict", str(table_run.out), "--data", str(table), "--output", output]) == 0

    run("plain.csv")
    return run


def test_a_link_stays_a_link_and_a_file_keeps_its_mode(predict):
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    predict("link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("private.csv").read_bytes() == Path("plain.csv").read_bytes()
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to(predict):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_bytes)
        predict("pipe")
    assert received.result() == Path("plain.csv").read_bytes()
    assert Path("pipe").is_fifo()


def test_a_file_that_is_read_in_pieces_and_compressed_has_the_same_rows(predict, monkeypatch):
    monkeypatch.setattr(delimited, "_MAX_LINES_A_PIECE", 64)
    predict("out.csv.gz")
    found, expected = gzip.decompress(Path("out.csv.gz").read_bytes()).decode(), Path("plain.csv").read_text()
    assert [line.split(",")[0] for line in found.splitlines()] == [
        line.split(",")[0] for line in expected.splitlines()
    ]


def resume(frame=None, trials=3, **options):
    data = blobs_frame() if frame is None else frame
    return ant_nas.run_search(data=data, target="kind", trials=trials, out="run", set=TINY, **options)


@pytest.mark.parametrize("n_lost", [100, 4096, 50_000])
def test_a_database_that_was_cut_short_is_refused_and_left_as_it_is(table_run, here, n_lost):
    shutil.copytree(table_run.out, "run")
    damaged = Path("run/optuna.db").read_bytes()[:-n_lost]
    Path("run/optuna.db").write_bytes(damaged)
    with pytest.raises(ant_nas.InputError, match="models/ still load"):
        resume()
    assert main(["report", "run"]) == 2
    assert Path("run/optuna.db").read_bytes() == damaged


def test_a_run_whose_test_rows_were_edited_does_not_resume(table_run, here):
    shutil.copytree(table_run.out, "run")
    frame = blobs_frame()
    frame.loc[int(problem_of(frame, "kind").test.index[0]), "a"] += 1
    with pytest.raises(ant_nas.InputError, match="these differ: the data"):
        resume(frame)


def test_a_run_goes_on_typing_its_columns_as_it_began_to(here, monkeypatch):
    frame = blobs_frame().assign(code=list("FTNY") * 75)
    with monkeypatch.context() as patch:  # as the first release did
        patch.setattr(inference, "has_letter_codes", lambda *_: False)
        resume(frame, trials=1)
    result = resume(frame, trials=2)
    assert result.summary["trials"]["complete"] == 2
    assert result.model._preprocessing.inputs.features[-1] == "code"


def test_reading_that_used_up_much_of_the_time_gets_a_warning(here, monkeypatch, caplog):
    monkeypatch.setattr(runs, "_NOTABLE_SECONDS", 0)
    monkeypatch.setattr(runs, "_NOTABLE_SHARE", 0)
    resume(trials=1, time=30)
    assert "of the 30s in --time" in caplog.text
