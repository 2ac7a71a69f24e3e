"""Asking a running NNI manager about its experiment."""

import json
import os
import urllib.request
from dataclasses import dataclass
from typing import Any, Self

from ant_nas.nni.imports import nni_module

_WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class NniTrial:
    id: str
    status: str
    record: str
    """Its parameters and their id, as JSON."""

    @property
    def parameters(self) -> dict[str, Any]:
        return json.loads(self.record)["parameters"]

    @property
    def is_active(self) -> bool:
        return self.status in ("WAITING", "RUNNING", "UNKNOWN")

    @property
    def ended_by_signal(self) -> bool:
        """NNI calls this cancelled, whether a user, an assessor or the kernel sent the signal."""
        return self.status in ("USER_CANCELED", "EARLY_STOPPED")


@dataclass(frozen=True)
class Manager:
    """A tuner's callbacks do not tell failed from stopped, and skip the trials that a resume starts again."""

    address: str

    @classmethod
    def of_this_tuner(cls) -> Self:
        channel = os.environ["NNI_TUNER_COMMAND_CHANNEL"]
        return cls(channel.replace("ws://", "http://", 1).removesuffix("/tuner"))

    @classmethod
    def of_this_trial(cls) -> Self:
        return cls(os.environ["NNI_TRIAL_COMMAND_CHANNEL"].rpartition("/env/")[0])

    def config(self) -> dict[str, Any]:
        return self._get("experiment")["params"]

    def status(self) -> tuple[str, list[str]]:
        """The experiment's status and its errors."""
        answer = self._get("check-status")
        return answer["status"], answer["errors"]

    def trials(self) -> list[NniTrial]:
        return [
            NniTrial(job["trialJobId"], job["status"], job["hyperParameters"][0])
            for job in self._get("trial-jobs")
            if job["hyperParameters"]
        ]

    def _get(self, resource: str) -> Any:
        with _WITHOUT_PROXY.open(f"{self.address}/api/v1/nni/{resource}", timeout=20) as response:
            return json.load(response)


def listed_parameters() -> Any | None:
    """Return the parameters that this trial is listed with, and report under them from now on.

    NNI 3.0 deals parameters out in the order in which trials ask for them, but lists each trial with those
    that it was submitted with. Trials that start together would swap, and be ranked with each other's.
    Where no manager is on this host, return None.
    """
    if os.environ.get("NNI_PLATFORM") != "local":
        return None
    for job in Manager.of_this_trial().trials():
        if job.id == os.environ["NNI_TRIAL_JOB_ID"]:
            record = nni_module("nni.trial")._params = nni_module().load(job.record)
            return record["parameters"]
    return None
