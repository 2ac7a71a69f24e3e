"""All that a worker needs to take part in a run. It travels through pipes and sockets, never through a file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL

from ant_nas.search.run import Run
from ant_nas.search.study_file import Study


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
    annotate: Callable[[Run, str], None] | None = None
    """Called with the label of each trial or final refinement that a worker has finished."""
