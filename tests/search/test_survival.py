"""What happens to searches in real processes when things go wrong."""

import json
import resource
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from optuna.trial import TrialState

import ant_nas
from tests.support.processes import assert_whole, is_dead, steered_search, studies_of
from tests.support.services import wait_for

pytestmark = pytest.mark.usefixtures("table")


@pytest.fixture
def hold(here):
    (here / "hold-at-16").touch()
    return here / "hold-at-16"


def best_files(here):
    return {path.name: path.read_bytes() for path in (here / "run/best").iterdir()}


def test_a_killed_and_a_paused_worker_are_replaced_and_their_trees_go_on(here, hold):
    flags = ("--trials", 4, "--workers", 2, "--set", "experimental.grace_seconds=4")
    with steered_search(here, *flags, n_spare_workers=4) as search:
        killed, paused = search.held(2)
        killed.kill()
        paused.suspend()
        hold.unlink()
        output = search.finish()
    assert f"process id {paused.pid} has stopped answering" in output
    assert output.count("starting another") == 2
    trials = assert_whole(here / "run", 4)["blobs"]
    assert (
        len({trial.user_attrs["seed"] for trial in trials})
        == len({str(trial.params) for trial in trials})
        == 4
    )
    assert not list(here.glob("run/.live/*.npy"))


def test_after_kill_9_no_worker_lives_and_each_tree_resumes_from_its_last_decision(here, hold):
    """No spare workers here, since it is the search's own pipes that must tell them of its death."""
    with steered_search(here, "--trials", 2, "--workers", 2) as search:
        workers = search.held(2)
        search.process.kill()
        wait_for(lambda: all(map(is_dead, workers)), "the workers to die", seconds=20)
    before = studies_of(here / "run")
    assert [trial.state for trial in before["blobs"]] == [TrialState.RUNNING] * 2
    hold.unlink()
    (here / "run/checkpoints/trial-1.safetensors").write_bytes(b"half a file")
    with steered_search(here, "--trials", 2) as search:
        assert "trial-1.safetensors is damaged" in search.finish()
    after = assert_whole(here / "run", 2)
    assert after["blobs/growth/0"][:3] == before["blobs/growth/0"][:3]
    assert after["blobs/growth/1"][0].datetime_start > before["blobs/growth/1"][0].datetime_start
    assert not list(here.glob("run/.live/*.npy"))


@pytest.mark.parametrize(("number", "n_workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_keeps_the_best_model_and_says_how_to_resume(here, number, n_workers):
    with steered_search(here, "--time", "1h", "--workers", n_workers, n_spare_workers=2) as search:
        search.until((here / "run/best/model.json").exists, "a first model")
        (here / "hold-at-16").touch()
        workers = search.held(n_workers)
        search.process.send_signal(number)
        assert "To resume:\n  ant-nas search --data blobs.csv" in search.finish(128 + number)
        assert all(map(is_dead, workers))
    assert TrialState.RUNNING not in {
        trial.state for trials in studies_of(here / "run").values() for trial in trials
    }
    assert json.loads((here / "run/result.json").read_text())["best"]["test"] is None
    import tests.support.plugin  # noqa: F401

    assert ant_nas.load(here / "run").task == "classification"


def test_a_search_that_wakes_from_a_pause_finds_its_tree_taken_and_goes_on(here, hold):
    flags = ("--trials", 2, "--set", "experimental.grace_seconds=3")
    with steered_search(here, *flags) as sleeper:
        (process,) = sleeper.held()
        with closing(sqlite3.connect(here / "run/optuna.db")) as connection:
            connection.execute("BEGIN EXCLUSIVE")  # so that it is not paused in the middle of a query
            process.suspend()
        hold.unlink()
        with steered_search(here, *flags) as other:
            assert "The worker on trial-0 is gone" in other.finish()
        process.resume()
        assert "Another worker took over trial-0" in sleeper.finish()
    assert_whole(here / "run", 2)


def test_a_locked_database_is_waited_for(here, hold):
    with steered_search(here, "--trials", 2) as search:
        search.held()
        with closing(sqlite3.connect(here / "run/optuna.db")) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            hold.unlink()
            search.until(lambda: "Waiting for the database" in search.output, "a notice")
            time.sleep(4)  # past the 5 seconds after which plain Optuna gives up
        search.finish()
    assert_whole(here / "run", 2)


def test_a_trial_that_keeps_killing_its_workers_fails(here):
    (here / "die").touch()
    with steered_search(here, "--trials", 1, "--workers", 2, n_spare_workers=6) as search:
        assert "its worker died 3 times at the same point" in search.finish(1)
    assert [trial.state for trial in studies_of(here / "run")["blobs"]] == [TrialState.FAIL]


def test_an_error_in_every_trial_stops_all_workers_with_its_cause(here):
    (here / "fail").touch()
    with steered_search(here, "--trials", 99, "--workers", 2, n_spare_workers=2) as search:
        assert "The last one: RuntimeError: the module is broken" in search.finish(1)
    assert len(studies_of(here / "run")["blobs"]) <= 5


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_when_nothing_more_can_be_written_the_best_model_is_intact_and_the_run_resumes(here):
    with steered_search(here, "--trials", 9) as search:
        search.until((here / "run/best/model.json").exists, "a first model")
        (here / "hold-at-16").touch()
        (process,) = search.held()
        before = best_files(here)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (2000, 2000))
        (here / "hold-at-16").unlink()
        output = search.finish(1)
    assert "disk I/O error" in output or "File too large" in output
    assert "To resume" in output
    assert best_files(here) == before
    n_begun = len(studies_of(here / "run")["blobs"])
    with steered_search(here, "--trials", n_begun) as search:
        search.finish()
    assert_whole(here / "run", n_begun)
