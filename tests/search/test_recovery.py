"""A run's folder after damage, and with files in it that are not the run's."""

import shutil

import pytest

import ant_nas
from ant_nas.api.runs import opened
from tests.support.data import QUICK_TAUGHT, TINY, Oracle, blobs_frame, waves

pytestmark = pytest.mark.usefixtures("no_report")


def search(out, trials=1):
    settings = QUICK_TAUGHT | {"refinement.final_factor": 0}
    return ant_nas.run_search(
        data=waves(200), target="y", teacher=Oracle(), trials=trials, out=out, set=settings
    )


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return search(tmp_path_factory.mktemp("finished") / "run")


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished.out, tmp_path / "run")


DAMAGES = {
    "lost": lambda file: file.unlink(),
    "end cut": lambda file: file.write_bytes(file.read_bytes()[:-80]),
    "only begun": lambda file: file.write_bytes(file.read_bytes()[:20]),
    "zeros": lambda file: file.write_bytes(bytes(file.stat().st_size)),
}


@pytest.mark.parametrize("pattern", ["weights-*", "model.json"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_best_model_is_written_and_refitted_again(finished, run, pattern, damage):
    (file,) = (run / "best").glob(pattern)
    DAMAGES[damage](file)
    assert search(run).summary["best"] == finished.summary["best"]
    assert finished.summary["best"]["refitted"]
    assert files_in(run / "best") == files_in(finished.out / "best")


def test_another_model_in_best_is_neither_taken_for_the_runs_nor_replaced(finished, run):
    ant_nas.grow(data=blobs_frame(), target="kind", set=TINY).save(run / "best")
    before = files_in(run / "best")
    with pytest.raises(ant_nas.InputError, match="a model that this run did not write"):
        search(run, trials=2)
    assert files_in(run / "best") == before
    (run / "best").rename(run / "mine")
    assert search(run).summary["best"] == finished.summary["best"]


@pytest.mark.parametrize(
    "name",
    [
        *("models/trial-1/history.json", "models/trial-1/profile.json", "models/final-0/model.json"),
        *("models/trial-1", "checkpoints/trial-1.safetensors", "optuna.db-journal", "optuna.db-wal"),
    ],
)
def test_a_users_file_in_a_run_that_has_begun_stops_it_and_stays(run, name):
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).write_text("mine")
    with pytest.raises(ant_nas.InputError, match=f"{name} exists already"):
        search(run, trials=2)
    assert (run / name).read_text() == "mine"


def test_the_runs_own_later_trees_are_no_obstacle_after_its_database_is_restored(run):
    shutil.copytree(run / "models/trial-0", run / "models/trial-1")
    assert search(run, trials=2).summary["trials"]["complete"] == 2


def test_a_restored_database_that_never_heard_of_the_winner_knows_it_for_the_runs_own(finished, run):
    with opened(run, None) as stored:
        stored.outer.set("published", [])
    assert search(run).summary["best"] == finished.summary["best"]
