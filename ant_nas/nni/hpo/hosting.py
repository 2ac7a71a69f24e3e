"""A run kept by the tuner of an experiment that ant-nas did not start."""

import os
import re
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import torch

from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import joined
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError, SearchError
from ant_nas.nni.hpo.study_tuner import StudyTuner
from ant_nas.nni.manager import Manager
from ant_nas.report.html import try_to_write_report
from ant_nas.search.results import write_results
from ant_nas.search.validation.splits_table import write_splits


def trials_device(config: dict[str, Any]) -> str:
    """What an experiment's trials train on, which need not be what this process would."""
    named = re.findall(r"--device[= ]+['\"]?(cpu|cuda|mps)", config.get("trialCommand") or "")
    if named:
        return named[-1]
    n_gpus = config.get("trialGpuNumber")
    if n_gpus is None:  # the trials see what this process sees
        return "auto"
    return "cuda" if n_gpus else "cpu"


def check_gpus(config: dict[str, Any]) -> None:
    """NNI would wait for ever, and say nothing."""
    service = config.get("trainingService")
    is_local = isinstance(service, dict) and service.get("platform") == "local"
    if is_local and 0 < (config.get("trialGpuNumber") or 0) == torch.cuda.device_count():
        raise InputError(
            "NNI never grants a trial all the GPUs of a machine. Leave trialGpuNumber out, "
            "and the trials inherit CUDA_VISIBLE_DEVICES."
        )


class HostingTuner(StudyTuner):
    def __init__(self, given: dict[str, Any]) -> None:
        manager = Manager.of_this_tuner()
        self._resources = ExitStack()
        self._closing = threading.Event()
        config = manager.config()
        check_gpus(config)
        os.chdir(config["trialCodeDirectory"])
        options = SearchOptions(
            trials=config.get("maxTrialNumber") or 2**31, device=trials_device(config), **given
        )
        self._problem, run, job = self._resources.enter_context(joined(options, Budget.begin(), n_workers=1))
        write_splits(run.folder, self._problem)
        super().__init__(run, job, self._problem.data, manager)
        threading.Thread(target=self._keep_settling, daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        with self._lock, self._resources:
            if not self._run.folder.result.exists():
                self._write_results(is_complete=False)

    def _keep_settling(self) -> None:
        """NNI makes no call when a resumed trial ends, nor when the experiment is done."""
        was_done = False
        while not self._closing.wait(1):
            with suppress(OSError, SearchError), self._lock:
                is_done = self._manager.status()[0] == "DONE"
                self.settle()
                if is_done and not was_done:
                    self._write_results(is_complete=True)
                was_done = is_done

    def _write_results(self, *, is_complete: bool) -> None:
        problem = self._problem
        test = self._problem.test if is_complete else None
        result = write_results(self._run, replace(problem, test=test), self._job.budget)
        if is_complete and result["best"]:
            try_to_write_report(self._run, problem.data)
