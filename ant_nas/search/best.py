"""A run's `best/`, which it keeps whole and its own."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress

from ant_nas.common.errors import InputError
from ant_nas.config.settings import EnsembleSettings
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.predictor.storing import store
from ant_nas.predictor.storing.serialization import Member, scored_digest, serialize, weights_name
from ant_nas.search.policy.selection import choose
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run

log = logging.getLogger(__name__)


def publish_best(run: Run, ensemble: EnsembleSettings) -> list[TrialResult]:
    """Bring `best/` up to date, and say what it holds. Call it under the lock."""
    completed = TrialQueue(run).results()
    is_intact = _is_intact(run)
    while chosen := choose(completed, ensemble):
        labels = [each.label for each in chosen]
        if is_intact and labels == run.outer.get("best"):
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
            save_best(run, members, preprocessing, refit_progress=0.0)
            run.outer.set("best", labels)
            break
    return chosen


def save_best(
    run: Run, members: Sequence[Member], preprocessing: Preprocessing, refit_progress: float
) -> None:
    """The digest is recorded first, so that after a crash the run still knows the model for its own."""
    manifest, weights = serialize(members, preprocessing)
    published = run.outer.get("published", [])
    run.outer.set("published", [*(each for each in published if each != manifest.sha256), manifest.sha256])
    run.outer.set("refit_share", refit_progress)
    store.write(run.folder.best, manifest, weights)
    for digest in set(published) - {manifest.sha256}:  # A damaged manifest no longer names its weights.
        (run.folder.best / weights_name(digest)).unlink(missing_ok=True)


def _is_intact(run: Run) -> bool:
    """Tell whether `best/` holds the model that the run wrote last. Another model is refused."""
    folder = run.folder.best
    published = run.outer.get("published", [])
    manifest = store.replaceable_manifest(folder, "give another --out")
    if manifest and manifest.sha256 not in published and not _holds_own_trees(run):
        raise InputError(
            f"{folder} holds a model that this run did not write, and which would be replaced. "
            "Move it, and the same command will write the run's own again."
        )
    for digest in published:
        with suppress(FileNotFoundError):
            if hashlib.sha256((file := folder / weights_name(digest)).read_bytes()).hexdigest() != digest:
                log.warning(f"{file} is damaged, so it is written again.")
                file.unlink()
    return bool(manifest and [manifest.sha256] == published[-1:] and (folder / manifest.weights).exists())


def _holds_own_trees(run: Run) -> bool:
    """A database that was restored from a copy does not know of the later winners, but `models/` has them."""
    scored = set()
    for folder in run.folder.model("").glob("*"):
        with suppress(InputError, OSError):
            scored.add(store.read_manifest(folder).sha256)
    with suppress(InputError):
        members, _ = store.load(run.folder.best)
        return {scored_digest(member) for member in members} <= scored
    return False
