"""What a tree reports to NNI, and how an NNI trial takes part in a run."""

from dataclasses import replace

from optuna.trial import TrialState

from ant_nas.common.budget import UNLIMITED
from ant_nas.common.errors import InputError, SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.nni.imports import nni_module
from ant_nas.search.run.queue import QueuedTrial, TrialQueue
from ant_nas.search.run.records import TrialRecord
from ant_nas.search.run.run import Run
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job
from ant_nas.search.workers.worker import Worker

LABEL = "trial"
"""The parameter with which our own tuner names a trial of the run."""


class RefinementReporter(Callback):
    """All trials are validated at the same points of refinement, so an assessor compares like with like."""

    def on_refinement_step(self, step: RefinementStep) -> None:
        if step.state.fresh_nll is not None:
            nni_module().report_intermediate_result(step.state.fresh_nll)


def report_result(objective: float, record: TrialRecord) -> None:
    nni_module().report_final_result({"default": objective, **record.summary()})


def run_entry(label: str, run: Run, job: Job, data: Dataset) -> None:
    """Run the trial that the tuner has queued, just as a search's worker would."""
    queue = TrialQueue(run)
    grace = job.study.settings.experimental.grace_seconds

    def entry() -> QueuedTrial:
        if found := next((entry for entry in queue.entries() if entry.label == label), None):
            return found
        raise InputError(f"{job.out} has no {label}. Give the trial command the same options as the tuner.")

    with Heartbeat(run.folder.live, grace) as heartbeat:
        with run.database.lock():
            if is_open := not entry().trial.state.is_finished():
                queue.claim(entry(), heartbeat.token)
        if is_open:
            own_job = replace(job, supervisor=heartbeat.token)
            Worker(own_job, run, data, heartbeat, [RefinementReporter()]).run_trial(entry(), UNLIMITED)
    ended = entry()
    if ended.state == TrialState.FAIL:
        raise SearchError(f"{label} failed: {ended.record.failure}")
    if ended.state == TrialState.COMPLETE:
        report_result(ended.trial.values[0], ended.record)
