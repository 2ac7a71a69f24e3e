"""Dividing a search's time: what one trial may spend, and what is kept for the work after the trials."""

import logging
import math

from optuna.trial import TrialState

from ant_nas.common.budget import Budget
from ant_nas.config.settings import StudySettings
from ant_nas.data.dataset import Dataset
from ant_nas.growth.throughput import Allowance, Throughput
from ant_nas.search.linear import LINEAR_SECONDS
from ant_nas.search.run.queue import TrialQueue, outer_trials
from ant_nas.search.run.run import Run
from ant_nas.search.workers.job import Job
from ant_nas.training.failures import describe_failure

log = logging.getLogger(__name__)

_NEAR_EFFORT = 2.5
"""An invocation keeps to an earlier allowance whose effort is within this factor of its own choice."""
_CLOSING_SECONDS = 2.0
"""For writing the results, besides scoring."""
_CLOSING_BUILDS = 12
"""Saving, drawing and reopening the last tree take about as long as building it this often."""
_FIRST_ROUND_SHARE = 0.6
"""However slow they are, a frontier's first trials on all rungs end within this share of the time."""
_SEARCHES_A_FRONTIER = 2
"""A frontier's trials are as long as those of a plain search with this much less time."""


def plan_time(job: Job, run: Run, data: Dataset, caps: tuple[int, ...]) -> tuple[Allowance, Budget]:
    """Return the allowance that suits this invocation's trials, and the time for all its training.

    `caps` are the rungs of a frontier, if there is one.
    """
    settings = job.study.settings
    seconds = settings.time
    if not seconds:
        return Allowance(), job.budget
    n_rungs = max(1, len(caps))
    # The highest cap may leave a tree without the many routers that make the others slow to save.
    cap = caps[-2] if n_rungs > 1 else None
    try:
        throughput = Throughput.measure(job.study.plan(data, cap=cap), data, job.budget)
    except Exception as error:  # the trials will record it, and smaller trees may work
        log.warning(f"The training speed could not be measured: {describe_failure(error)}")
        allowance = Allowance(seconds=round(seconds / 4 / n_rungs, 1))
        scoring = 0.05 * seconds
        refitting = 0.0
    else:
        allowance = _trial_allowance(job, throughput, seconds, n_rungs)
        n_trees = settings.ensemble.size * n_rungs
        scoring = throughput.scoring_seconds(len(data.validation) + 3 * len(data.selection))
        scoring += throughput.testing_seconds(job.n_test_rows, len(data.selection), n_trees)
        scoring += (_CLOSING_BUILDS + len(caps)) * throughput.build_seconds
        scoring += LINEAR_SECONDS if caps else 0
        refitting = throughput.refit_seconds(data, seconds, n_trees)
    closing = min(seconds / 3, _CLOSING_SECONDS + scoring)
    run.outer.set("closing_seconds", closing)  # The supervisor's refit must leave them too.
    return allowance, job.budget.less(closing + refitting)


def shared_allowance(queue: TrialQueue, run: Run, settings: StudySettings, wanted: Allowance) -> Allowance:
    """Keep an earlier allowance if it is near enough or no trial is left, so that trials compare."""
    with run.database.lock():
        trials = [trial for trial in outer_trials(queue.entries()) if not trial.is_enqueued]
        if len(trials) >= (settings.trials or math.inf):
            complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
            return (complete or trials)[-1].record.budget
        earlier = [Allowance(**each) for each in run.outer.get("budgets", [])]
        most = _NEAR_EFFORT if settings.time else math.inf
        for allowance in reversed(earlier):
            if 1 / _NEAR_EFFORT <= allowance.effort / wanted.effort <= most:
                return allowance
        run.outer.set("budgets", [each.model_dump() for each in (*earlier, wanted)])
    return wanted


def _trial_allowance(job: Job, throughput: Throughput, seconds: float, n_rungs: int) -> Allowance:
    share = job.study.settings.experimental.trial_share
    if n_rungs == 1:
        return throughput.allowance(seconds, share)
    limit = _FIRST_ROUND_SHARE * max(1, job.budget.left) / n_rungs
    aim = share * seconds / _SEARCHES_A_FRONTIER
    return throughput.allowance(limit, min(1, aim / limit))
