"""`nnictl` and `ant-nas nni`, with real managers and trial processes."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import yaml
from optuna.trial import TrialState

import ant_nas
import ant_nas.nni
from ant_nas.api.runs import opened
from ant_nas.cli import main
from ant_nas.config.study import load_study
from ant_nas.nni.manager import Manager
from ant_nas.search.workers.devices import Slot
from tests.support import options
from tests.support.data import QUICK
from tests.support.docs import commands
from tests.support.processes import (
    STEERED_FLAGS,
    Command,
    assert_whole,
    environment,
    is_dead,
    listening,
    studies_of,
)
from tests.support.services import free_port, wait_for

# These wait much of the time. In one group they leave the cores to the other processes.
pytestmark = [pytest.mark.usefixtures("table"), pytest.mark.xdist_group("nni")]
SHIPPED = Path(__file__).parents[2] / "docs/nni"


@contextmanager
def nnictl(here, *arguments):
    """Start a manager as docs/nni.md says to, and stop it at the end."""
    port, programs = free_port(), Path(sys.executable).parent
    variables = {
        "NODE_OPTIONS": ant_nas.nni.NODE_OPTIONS,
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
    }
    command = [programs / "nnictl", *arguments, "--port", str(port)]
    subprocess.run(command, env=environment(here) | variables, check=True)
    (record,) = json.loads((here / "nni-experiments/.experiment").read_text()).values()
    process = psutil.Process(record["pid"])
    try:
        assert listening(process) == {"127.0.0.1"}
        yield Manager(f"http://127.0.0.1:{port}"), record["id"]
    finally:
        processes = [process, *process.children(recursive=True)]
        subprocess.run([programs / "nnictl", "stop", record["id"]], check=True)
        wait_for(lambda: all(map(is_dead, processes)), "NNI to stop")


def config_from(name, here, **changes):
    config = yaml.safe_load((SHIPPED / name).read_text())
    config["searchSpaceFile"] = str(SHIPPED / config["searchSpaceFile"])
    unsearched = {key: value for key, value in QUICK.items() if not key.startswith("modules.")}
    unsearched["experimental.intercept"] = False  # It would take the final result below the curve's best.
    config["trialCommand"] += " " + shlex.join(f"--set={key}={value}" for key, value in unsearched.items())
    if "className" in config["tuner"]:
        config["tuner"]["classArgs"]["set"] = unsearched
    (here / "config.yml").write_text(yaml.safe_dump(config | changes))
    return "config.yml"


def metrics_of(manager):
    """Each trial's intermediate results, and then its final one."""
    metrics = {}
    for record in sorted(manager._get("metric-data"), key=lambda record: record["timestamp"]):
        metrics.setdefault(record["trialJobId"], []).append(json.loads(json.loads(record["data"])))
    return metrics


def test_the_shipped_trial_runs_under_nnis_own_tuner_and_assessor(here):
    with nnictl(here, "create", "--config", config_from("trial.yml", here, maxTrialNumber=1)) as (manager, _):
        wait_for(lambda: manager.status()[0] == "DONE", "the trial")
        (trial,), ((*curve, final),) = manager.trials(), metrics_of(manager).values()
    assert trial.status == "SUCCEEDED"
    assert final["default"] == pytest.approx(min(curve), abs=1e-4)
    model = ant_nas.load(next(here.rglob(f"{trial.id}/model")))
    assert model.costs["n_params"]["max_path"] == final["path_params"]
    assert model.trees[0].root.edge[0].spec.options["width"] == trial.parameters["transformer.conv.width"]


def test_the_shipped_tuner_shows_one_experiment_in_both_tools(here):
    with nnictl(here, "create", "--config", config_from("tuner.yml", here, maxTrialNumber=1)) as (manager, _):
        wait_for((here / "runs/digits/report.html").exists, "the results")
        (job,), ((*curve, final),) = manager.trials(), metrics_of(manager).values()
    (trial,) = studies_of(here / "runs/digits")["digits"]
    assert job.parameters == {"trial": "trial-0", **trial.params}
    assert (curve, final["default"]) == (list(trial.intermediate_values.values()), trial.value)
    assert json.loads((here / "runs/digits/result.json").read_text())["best"]["test"]


def test_the_tuner_records_stopped_and_failed_trials_and_resumes(here):
    given = {"data": "blobs.csv", "target": "kind", "out": "run"}
    given["set"] = ["plugins=tests.support.plugin", *(flag for flag in STEERED_FLAGS if "=" in flag)]
    config = config_from(
        "tuner.yml",
        here,
        # The first trial asks for its parameters last.
        trialCommand="[ $NNI_TRIAL_SEQ_ID = 0 ] && sleep 4; exec ant-nas nni-trial "
        + shlex.join(STEERED_FLAGS),
        tuner={"className": "ant_nas.nni.OptunaTuner", "codeDirectory": ".", "classArgs": given},
        trialConcurrency=3,
        maxTrialNumber=3,
    )

    def states():
        return sorted(trial.state.name for trial in studies_of(here / "run")["blobs"])

    (here / "hold-at-16").touch()
    with nnictl(here, "create", "--config", config) as (manager, name):
        wait_for(lambda: len(list(here.glob("held-*"))) == 3, "the trials")
        stopped, killed, _ = (psutil.Process(int(path.name[5:])) for path in here.glob("held-*"))
        address = f"{manager.address}/api/v1/nni/trial-jobs/{stopped.environ()['NNI_TRIAL_JOB_ID']}"
        urllib.request.urlopen(urllib.request.Request(address, method="DELETE")).close()
        killed.kill()
        wait_for(lambda: states() == ["FAIL", "PRUNED", "RUNNING"], "the tuner")
    assert states() == ["FAIL", "PRUNED", "WAITING"]
    (here / "hold-at-16").unlink()
    with nnictl(here, "resume", name) as (manager, _):
        wait_for((here / "run/report.html").exists, "the results")
        assert sorted(trial.status for trial in manager.trials()) == ["SUCCEEDED", *["USER_CANCELED"] * 2]
    assert json.loads((here / "run/result.json").read_text())["trials"] == {
        "complete": 1,
        "pruned": 1,
        "failed": 1,
    }


def test_the_tuner_can_connect_before_torch_is_loaded():
    program = (
        "import sys, ant_nas.nni; ant_nas.nni.OptunaTuner(study='digits'); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def experiment(here, *flags):
    return Command(here, "ant_nas", "nni", *STEERED_FLAGS, "--port", 0, *flags)


def test_one_command_stops_whole_on_a_signal_and_resumes(here, postgresql):
    url, out = postgresql.new_database(), here / 'it\'s a "run" $HOME'
    flags = ("--trials", 1, "--out", out, "--storage", url)
    (here / "hold-at-16").touch()
    for number in (signal.SIGINT, signal.SIGKILL):
        with experiment(here, *flags) as command:
            command.held()
            processes = command.process.children(recursive=True)
            assert set().union(*map(listening, processes)) == {"127.0.0.1"}
            assert "web UI is at http://127.0.0.1:" in command.output
            command.process.send_signal(number)
            if number == signal.SIGKILL:
                wait_for(lambda: all(map(is_dead, processes)), "the manager to notice")  # noqa: B023
            else:
                assert "To resume" in command.finish(128 + number)
            assert all(map(is_dead, processes))
        assert [trial.state for trial in studies_of(out, url)["blobs"]] == [TrialState.WAITING]
        for path in here.glob("held-*"):
            path.unlink()
    (here / "hold-at-16").unlink()
    with experiment(here, *flags, "--workers", 2) as command:
        assert "test error" in command.finish()
    assert len(assert_whole(out, 1, url)["blobs/final"]) == 1
    assert not [path for path in here.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_the_guides_command_passes_its_options_to_the_trials(here):
    """A trial that lacks one of the run's options is refused as another search."""
    given = options.image_options(here) | {"metric": "f1", "class_weight": "balanced"}
    flags = [*options.flags_of(given), "--trials", 1, "--name", "run", "--out", "run", "--port", 0]
    with Command(here, "ant_nas", *commands("nni.md")[0], *flags) as command:
        command.finish()
    studies = studies_of(here / "run")
    options.assert_image_options_held(here / "run", studies["run/growth/0"])
    assert studies["run"][0].value == -studies["run"][0].user_attrs["validation"]["single"]["f1"]


@pytest.mark.parametrize(("gpus", "n_asked", "inherited"), [([1, 1], None, "1"), ([0, 1], 1, None)])
def test_a_lone_gpu_is_inherited_since_nni_would_never_grant_it(
    table_run, monkeypatch, gpus, n_asked, inherited
):
    from ant_nas.nni.hpo.executor import NniExecutor

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    executor = NniExecutor([Slot(f"cuda:{gpu}", 1) for gpu in gpus], [], "127.0.0.1", 0)
    with opened(str(table_run.out), None) as run:
        config = executor._config(run, SimpleNamespace(out=table_run.out, study=load_study("tabular", {})))
    assert config.trial_gpu_number == n_asked
    assert executor._inherited_environment.get("CUDA_VISIBLE_DEVICES") == inherited


def test_the_tuner_takes_the_trials_device_for_the_runs():
    from ant_nas.nni.hpo.hosting import trials_device

    assert trials_device({"trialCommand": "ant-nas nni-trial", "trialGpuNumber": 1}) == "cuda"
    assert trials_device({"trialCommand": "ant-nas nni-trial", "trialGpuNumber": 0}) == "cpu"
    assert trials_device({"trialCommand": "ant-nas nni-trial --device cpu", "trialGpuNumber": 1}) == "cpu"
    assert trials_device({"trialCommand": "ant-nas nni-trial"}) == "auto"


def test_the_tuner_refuses_to_wait_for_the_only_gpu(monkeypatch):
    from ant_nas.nni.hpo.hosting import check_gpus

    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    check_gpus({"trialGpuNumber": 1, "trainingService": {"platform": "remote"}})
    with pytest.raises(ant_nas.InputError, match="Leave trialGpuNumber out"):
        check_gpus({"trialGpuNumber": 1, "trainingService": {"platform": "local"}})


def test_it_exits_non_zero_when_every_trial_fails(here):
    (here / "fail").touch()
    with experiment(here, "--trials", 1) as command:
        assert (
            "Every trial failed (1 trial). The last one: RuntimeError: the module is broken"
            in command.finish(1)
        )


def test_a_port_in_use_is_refused(capsys):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert main(["nni", "--study", "digits", "--port", str(server.getsockname()[1])]) == 2
    assert "Give another --port" in capsys.readouterr().err
