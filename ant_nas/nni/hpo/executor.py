"""A search whose trials run as an NNI experiment."""

import logging
import os
import shlex
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch

from ant_nas.common.errors import InputError, SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.nni.hpo.spaces import to_nni_space
from ant_nas.nni.hpo.study_tuner import StudyTuner
from ant_nas.nni.imports import nni_module
from ant_nas.nni.manager import Manager
from ant_nas.nni.network import environment, loopback
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.run.run import Run
from ant_nas.search.workers.devices import Slot
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job, Poll
from ant_nas.search.workers.worker import work

log = logging.getLogger(__name__)
nni = nni_module()

_STOP_SECONDS = 15


@dataclass(frozen=True)
class NniExecutor:
    """NNI runs the trials, with the tuner in this process. The final refinement follows here."""

    slots: Sequence[Slot]
    trial_flags: Sequence[str]
    """What tells `ant-nas nni-trial` the study and its data."""
    host: str
    port: int

    def __post_init__(self) -> None:
        if not all(gpu.isdecimal() for gpu in self._scheduled_gpus):
            raise InputError("NNI knows GPUs only by number, so put numbers into CUDA_VISIBLE_DEVICES.")
        try:
            socket.create_server((self.host, self.port)).close()
        except (OSError, OverflowError) as error:
            raise InputError(
                f"NNI cannot listen on port {self.port}: {error}. Give another --port."
            ) from None

    def __call__(self, poll: Poll, job: Job, data: Dataset, _: Heartbeat) -> None:
        port = self.port or _free_port()
        device = self.slots[0].device
        run = Run.open(job.out, job.storage)
        manager = Manager(f"http://127.0.0.1:{port}")
        with closing(run.database):
            tuner = StudyTuner(run, job, data.to(torch.device(device)), manager)
            try:
                with self._experiment(run, job, tuner, port):
                    log.info(f"NNI's web UI is at {manager.address} while the trials run.")
                    _wait(manager, tuner)
            finally:
                tuner.recover()
        work(job, data, device, poll=poll)

    @contextmanager
    def _experiment(self, run: Run, job: Job, tuner: StudyTuner, port: int) -> Iterator[None]:
        experiment = nni.Experiment(self._config(run, job))
        channel = f"ws://localhost:{port}/tuner"
        variables = self._inherited_environment
        variables["ANT_NAS_STORAGE"] = job.storage.render_as_string(hide_password=False)
        nni_module("nni.runtime.log").silence_stdout()
        experiment._start_logging(debug=False)
        try:
            with loopback(), environment(ANT_NAS_NNI_HOST=self.host, **variables):
                experiment._start_nni_manager(port, debug=False, tuner_command_channel=channel)
            dispatcher = nni_module("nni.runtime.msg_dispatcher").MsgDispatcher(channel, tuner)
            threading.Thread(target=_dispatch, args=(dispatcher,), daemon=True).start()
            yield
        finally:
            _stop(experiment._proc)
            experiment._stop_logging()

    @property
    def _scheduled_gpus(self) -> list[str]:
        """NNI never grants a trial the only GPU of a machine, so a lone GPU is inherited instead."""
        gpus = sorted({slot.environment["CUDA_VISIBLE_DEVICES"] for slot in self.slots})
        return gpus if len(gpus) > 1 else []

    @property
    def _inherited_environment(self) -> dict[str, str]:
        variables = self.slots[0].environment
        if self._scheduled_gpus:
            del variables["CUDA_VISIBLE_DEVICES"]
        return variables

    def _config(self, run: Run, job: Job) -> Any:
        gpus = self._scheduled_gpus
        service: dict[str, Any] = {"platform": "local"}
        if gpus:
            service |= {
                "gpu_indices": ",".join(gpus),
                "use_active_gpu": True,
                "max_trial_number_per_gpu": -(-len(self.slots) // len(gpus)),
            }
        place = [f"--name={run.name}", f"--out={job.out}", f"--device={self.slots[0].own_device}"]
        command = [sys.executable, "-P", "-m", "ant_nas", "nni-trial", *self.trial_flags, *place]
        n_done = sum(e.kind == "trial" and e.state.is_finished() for e in TrialQueue(run).entries())
        limit = job.study.settings.trials
        return nni_module("nni.experiment").ExperimentConfig(
            experiment_name=run.name,
            experiment_working_directory=str(job.out / "nni"),
            search_space=to_nni_space(job.study.space),
            trial_command=f"exec {shlex.join(command)}",
            trial_code_directory=os.curdir,
            trial_concurrency=len(self.slots),
            trial_gpu_number=1 if gpus else None,
            max_trial_number=max(1, limit - n_done) if limit else None,
            nni_manager_ip="127.0.0.1",
            # Never started: the web UI reads from it which way is better.
            tuner={
                "class_name": "ant_nas.nni.OptunaTuner",
                "code_directory": os.curdir,
                "class_args": {"optimize_mode": "minimize"},
            },
            training_service=service,
        )


def _dispatch(dispatcher: Any) -> None:
    with suppress(OSError):  # the manager has gone, which `_wait` reports
        dispatcher.run()


def _wait(manager: Manager, tuner: StudyTuner) -> None:
    """NNI itself never ends an experiment whose tuner has run out of trials."""
    while tuner.scheduler.budget.left > 0:
        time.sleep(0.5)
        try:
            (status, errors) = manager.status()
            is_exhausted = tuner.is_exhausted
            unfinished = tuner.settle()
            is_idle = not any(trial.is_active for trial in manager.trials())
        except OSError as error:
            raise SearchError(f"NNI's manager has stopped answering: {error}") from None
        if status in ("ERROR", "STOPPING", "STOPPED"):
            raise SearchError(f"NNI's experiment has ended early. {' '.join(errors)}")
        if status == "DONE" or (is_exhausted and is_idle and not unfinished):
            return


def _stop(manager: subprocess.Popen[bytes] | None) -> None:
    """The manager stops its trials, which give their trees back. It leads the group of all its processes."""
    if manager is None:
        return
    try:
        manager.terminate()
        with suppress(subprocess.TimeoutExpired):
            manager.wait(_STOP_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(manager.pid, 9)
        manager.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
