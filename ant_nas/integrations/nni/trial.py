"""What a tree reports to NNI, and how an NNI trial takes part in a run."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from optuna.trial import TrialState

from ant_nas.common.errors import InputError, SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.integrations.nni import nni_module
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger
from ant_nas.search.outcomes import TREE_FACTS
from ant_nas.search.presence import Presence
from ant_nas.search.run import Run
from ant_nas.search.worker import Worker

LABEL = "trial"
"""The parameter with which our own tuner names a trial of the run."""


def report_check(nll: float) -> None:
    nni_module().report_intermediate_result(nll)


def report_result(nll: float, facts: Mapping[str, Any]) -> None:
    nni_module().report_final_result(
        {"default": nll} | {key: facts[key] for key in TREE_FACTS if key in facts}
    )


def run_entry(label: str, run: Run, job: Job, data: Dataset) -> None:
    """Carry out the trial that the tuner has queued, just as a search's worker would."""
    ledger, grace = Ledger(run), job.study.settings.experimental.grace_seconds

    def entry() -> Entry:
        if found := next((entry for entry in ledger.entries() if entry.label == label), None):
            return found
        raise InputError(f"{job.out} has no {label}. Give the trial command the same options as the tuner.")

    with Presence(run.folder.live, grace) as presence:
        with run.database.lock():
            if is_open := not entry().trial.state.is_finished():
                ledger.claim(entry(), presence.token)
        if is_open:
            worker = Worker(replace(job, supervisor=presence.token), run, data, presence, report_check)
            worker.carry_out(entry(), math.inf)
    trial = entry().trial
    if trial.state == TrialState.FAIL:
        raise SearchError(f"{label} failed: {trial.user_attrs['failure']}")
    if trial.state == TrialState.COMPLETE:
        report_result(trial.values[0], trial.user_attrs)
