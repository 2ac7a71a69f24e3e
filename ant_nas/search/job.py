"""All that a worker needs to take part in a run. It may hold a password, so it never enters a file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from ant_nas.data.dataset import Dataset
from ant_nas.predictor.store import Member
from ant_nas.search.ledger import Entry
from ant_nas.search.run import Run
from ant_nas.search.study_file import Study
from ant_nas.training.history import History


@dataclass(frozen=True)
class Job:
    study: Study
    out: Path
    storage: URL
    supervisor: str
    """The token of the process that started the search. Workers stop when it is gone."""
    started: float
    n_workers: int
    n_test_rows: int
    """Time is set aside for scoring them."""
    illustrate: Callable[[Run, Entry, Member, History, Dataset], None]
    """Called with each tree just before its trial is completed or pruned."""
