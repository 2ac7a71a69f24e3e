"""Finding a run's database, and keeping what the report and the dashboard show of each tree."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ant_nas.common.files import write_json
from ant_nas.data.dataset import Dataset
from ant_nas.integrations import dashboard
from ant_nas.predictor.store import Member
from ant_nas.report.picture import draw
from ant_nas.report.profile import Profile
from ant_nas.search.ledger import Entry
from ant_nas.search.run import Run
from ant_nas.search.storage import quiet_optuna
from ant_nas.training.history import History


def storage_of(option: str | None) -> str | None:
    return option or os.environ.get("ANT_NAS_STORAGE") or None


@contextmanager
def opened(folder: str, storage: str | None) -> Iterator[Run]:
    with quiet_optuna():
        run = Run.open(Path(folder).expanduser(), storage_of(storage))
        with closing(run.database):
            yield run


def illustrate(run: Run, entry: Entry, member: Member, history: History, data: Dataset) -> None:
    """A tree that was pruned in mid-refinement is not kept, so it gets only a plain picture."""
    profile = None
    if history.refinements:
        profile = Profile.of(member.tree, data.preprocessing, data.selection)
        write_json(run.folder.profile(entry.label), profile.model_dump())
    dashboard.annotate(run, entry, member, history, draw(member, profile).svg())
