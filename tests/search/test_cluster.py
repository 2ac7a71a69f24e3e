"""Several hosts, played by processes that share a real PostgreSQL or a real Dask cluster."""

import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from optuna.trial import TrialState

import ant_nas
from ant_nas.cli import main
from ant_nas.common.budget import Budget
from ant_nas.search.workers import dask
from ant_nas.search.workers.devices import means_cuda
from tests.support.data import QUICK, blobs_frame
from tests.support.docs import commands
from tests.support.options import (
    assert_image_options_held,
    assert_table_options_held,
    image_options,
    table_options,
)
from tests.support.processes import STEERED_FLAGS, Command, assert_whole, steered_search, studies_of
from tests.support.services import free_port, wait_for
from tests.support.signals import assert_signal_options_held, signal_options

pytestmark = [pytest.mark.usefixtures("table"), pytest.mark.xdist_group("postgresql")]


def assert_no_password(folder, password):
    assert [
        path for path in folder.rglob("*") if path.is_file() and password.encode() in path.read_bytes()
    ] == []


def test_hosts_that_start_together_share_one_study_and_outlast_a_restart(
    here, postgresql, monkeypatch, capsys
):
    url = postgresql.new_database()
    as_in_the_guide = [*commands("parallel.md")[1], "--study", "tabular", *STEERED_FLAGS]
    (here / "hold-at-16").touch()
    with (
        steered_search(here, "--trials", 6, "--storage", url) as first,
        steered_search(here, "--trials", 6, "--storage", url.replace("postgresql:", "postgres:")) as second,
        Command(here, "ant_nas", *as_in_the_guide, "--trials", 6, ANT_NAS_STORAGE=url) as third,
    ):
        first.held(3)
        postgresql.stop()
        try:
            (here / "hold-at-16").unlink()
            first.until(lambda: "Waiting for the database" in first.output, "a notice")
        finally:
            postgresql.start()
        for search in (first, second, third):
            search.finish()
    assert_whole(here / "run", 6, url)
    assert main(["report", "run"]) == 2
    assert "ANT_NAS_STORAGE" in capsys.readouterr().err
    monkeypatch.setenv("ANT_NAS_STORAGE", url)
    assert main(["report", "run"]) == 0
    assert_no_password(here, postgresql.PASSWORD)


def test_a_host_that_does_not_share_the_folder_is_told_so(here, postgresql):
    options = {
        "data": blobs_frame(),
        "target": "kind",
        "trials": 1,
        "set": QUICK,
        "storage": postgresql.new_database(),
    }
    ant_nas.run_search(out="first", **options)
    with pytest.raises(ant_nas.InputError, match="must share one --out folder") as refusal:
        ant_nas.run_search(out="second", **options)
    assert postgresql.PASSWORD not in str(refusal.value)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda url: url.replace("ant:", "bee:"), "authentication failed"),
        (lambda url: url.replace("/db", "/other"), "does not exist"),
        (lambda url: url.replace("://", ":/"), "is not a database URL"),
        (lambda url: url.replace("s3cret", "my@s3cret"), "write it as %40"),
        (
            lambda url: f"postgresql://ant@127.0.0.1:{free_port()}/db?password=s3cret-hunter2",
            "Connection refused",
        ),
    ],
)
def test_a_wrong_url_is_refused_without_its_password(postgresql, capsys, spoil, message):
    assert (
        main(
            [
                "search",
                "--data",
                "blobs.csv",
                "--target",
                "kind",
                "--storage",
                spoil(postgresql.new_database()),
            ]
        )
        == 2
    )
    error = capsys.readouterr().err
    assert message in error
    assert "hunter2" not in error


@pytest.fixture
def cluster(here, monkeypatch):
    # Dask would otherwise watch itself a hundred times a second.
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
    monkeypatch.setenv("DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL", "500ms")
    address = f"tcp://127.0.0.1:{free_port()}"
    local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(Command(here, "distributed.cli.dask_scheduler", "--host", address, *local))
        flags = ["--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", "--local-directory", here, *local]
        workers = [
            stack.enter_context(Command(here, "distributed.cli.dask_worker", address, *flags))
            for _ in range(2)
        ]
        yield SimpleNamespace(address=address, processes={worker.process for worker in workers})


def assert_options_reach_the_workers(here, url, cluster):
    """Part of the test below, since Dask's workers take long to start."""
    common = {"storage": url, "cluster": cluster.address, "trials": 1}
    called = []
    table = ant_nas.run_search(
        callbacks=[lambda _, trial: called.append(trial)], **table_options(here), **common
    )
    assert called == table.study.trials
    assert_table_options_held(table.out, called[0])
    images = ant_nas.run_search(**image_options(here), **common)
    assert_image_options_held(images.out, studies_of(images.out, url)["stripes/growth/0"])
    assert_signal_options_held(ant_nas.run_search(**signal_options(here), **common).model)


@pytest.mark.usefixtures("no_report")
def test_a_dask_cluster_runs_the_trials_through_a_stop_and_the_loss_of_a_worker(here, postgresql, cluster):
    assert_options_reach_the_workers(here, postgresql.new_database(), cluster)
    url = postgresql.new_database()
    flags = ("--trials", 4, "--storage", url, "--cluster", cluster.address)
    (here / "hold-at-16").touch()
    with steered_search(here, *flags) as search:
        assert set(search.held(2)) == cluster.processes
        search.process.send_signal(signal.SIGINT)
        search.finish(130)
    wait_for(
        lambda: [t.state for t in studies_of(here / "run", url)["blobs"]] == [TrialState.WAITING] * 2,
        "the workers",
    )
    for path in here.glob("held-*"):
        path.unlink()
    with steered_search(here, *flags) as search:
        search.held(2)[0].kill()
        (here / "hold-at-16").unlink()
        assert "A Dask worker has gone" in search.finish()
    assert_whole(here / "run", 4, url)
    assert_no_password(here, postgresql.PASSWORD)


@pytest.mark.parametrize(("devices", "expected"), [(["cuda", "cuda"], "cuda"), (["cuda", "cpu"], "cpu")])
def test_the_workers_devices_choose_the_settings(devices, expected, monkeypatch):
    monkeypatch.setattr(dask, "_check_versions", lambda *_: None)
    client = SimpleNamespace(nthreads=lambda: {"a": 1, "b": 1}, run=lambda *_, **__: dict(enumerate(devices)))
    device = dask.Cluster(client, "auto", None).device(Budget(0, 0))
    assert means_cuda(device) == (expected == "cuda")


def test_no_scheduler(monkeypatch):
    monkeypatch.setattr("ant_nas.search.workers.dask._CONNECT_SECONDS", 1)
    with pytest.raises(ant_nas.InputError, match="no Dask scheduler answers"):
        ant_nas.run_search(study="digits", cluster=f"tcp://127.0.0.1:{free_port()}")
