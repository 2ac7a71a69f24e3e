"""A run's `best/`."""

import logging
from contextlib import suppress

from ant_nas.common.errors import InputError
from ant_nas.config.settings import EnsembleSettings
from ant_nas.predictor import store
from ant_nas.search.policy.selection import choose
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run

log = logging.getLogger(__name__)


def publish_best(run: Run, ensemble: EnsembleSettings) -> list[TrialResult]:
    """Bring `best/` up to date, and say what it holds. Call it under the lock."""
    completed = TrialQueue(run).results()
    while chosen := choose(completed, ensemble):
        labels = [each.label for each in chosen]
        if labels == run.outer.get("best"):
            with suppress(InputError):
                store.read_checked(store.find(run.folder.best))
                break
        members = []
        for each in chosen:
            try:
                (member,), preprocessing = store.load(run.folder.model(each.label))
                members.append(member)
            except InputError as error:
                log.warning(f"{error} Leaving {each.label} out of the choice.")
                completed.remove(each)
        if len(members) == len(chosen):
            store.save(run.folder.best, members, preprocessing)
            run.outer.set("best", labels)
            run.outer.set("refit_share", 0.0)
            break
    return chosen
