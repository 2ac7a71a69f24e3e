"""The interface of the ways to run workers: in this process, in local processes, on Dask or in NNI."""

from collections.abc import Callable

from ant_nas.data.dataset import Dataset
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job

Executor = Callable[[Job, Dataset, Heartbeat], None]
"""Runs workers until the search is over. When it returns or raises, none of them is left."""
Poll = Callable[[], None]
"""Calls the user's callbacks for the trials that have finished. Only the supervisor's own thread may."""
Backend = Callable[[Poll, Job, Dataset, Heartbeat], None]
"""An executor, once it has been given what to poll while its workers run."""
