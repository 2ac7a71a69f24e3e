"""The parameters that an NNI trial is listed with.

NNI 3.0 deals parameters out in the order in which trials ask for them, but lists each trial with those that
it was submitted with. Trials that start together would swap, and be shown and ranked with each other's.
"""

import os
from typing import Any

from ant_nas.nni.imports import nni_module
from ant_nas.nni.manager import Manager


def listed_parameters() -> Any | None:
    """Ask the manager, and report under these from now on. None where no manager is on this host."""
    if os.environ.get("NNI_PLATFORM") != "local":
        return None
    for job in Manager.of_this_trial().trials():
        if job.id == os.environ["NNI_TRIAL_JOB_ID"]:
            record = nni_module("nni.trial")._params = nni_module().load(job.record)
            return record["parameters"]
    return None
