"""What workers are given, and the ways to run them: here, in processes, on Dask or in NNI."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from ant_nas.common.budget import Budget
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.growth.fitting import FittedTree
from ant_nas.search.policy.steering import NO_STEERING, Steering
from ant_nas.search.run.queue import QueuedTrial
from ant_nas.search.run.run import Run
from ant_nas.search.workers.heartbeat import Heartbeat

TreeListener = Callable[[Run, QueuedTrial, FittedTree, Dataset], None]
"""Gets each tree just before its trial is completed or pruned. Its errors are logged, and fail nothing."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs to take part in a run. It may hold a password, so it never enters a file."""

    study: StudyConfig
    out: Path
    storage: URL
    supervisor: str
    """The token of the process that started the search. Workers stop when it is gone."""
    budget: Budget
    """This is the time of the whole invocation, less what the supervisor keeps for the folds and --refit."""
    n_workers: int
    n_test_rows: int
    """Time is set aside for scoring them."""
    listeners: tuple[TreeListener, ...] = ()
    steering: Steering = NO_STEERING
    fold_seconds: float = 0.0
    """The folds have so long after the trials. `budget` leaves it out."""


Executor = Callable[[Job, Dataset, Heartbeat], None]
"""Runs workers until the search is over. When it returns or raises, none of them is left."""
Poll = Callable[[], None]
"""Calls the user's callbacks for the trials that have finished. Only the supervisor's own thread may."""
Backend = Callable[[Poll, Job, Dataset, Heartbeat], None]
"""An executor, once it has been given what to poll while its workers run."""
