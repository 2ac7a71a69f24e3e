"""The records of runs of formats 1 and 2."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.config.identity import FILE_KEYS, Identity, given_digest
from ant_nas.config.problem import Problem
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.growth.settings import BUILT_IN_TEACHER, NO_TEACHER
from ant_nas.migrations.studies import as_bundled_before
from ant_nas.predictor.storing import store
from ant_nas.predictor.storing.serialization import Manifest
from ant_nas.training.settings import ExperimentalSettings

log = logging.getLogger(__name__)

_RENAMED = {"experimental.halving": "experimental.brief_trials"}


def resume(
    stored: dict[str, Any], problem: Problem, source: str
) -> tuple[StudyConfig, list[str], dict[str, Any]]:
    """Compare a record of any format with a problem.

    Return the study as the run began it, what differs, and the digests that the record lacked.
    """
    identity = read_identity(stored, problem.study, source)

    def compare(asked: StudyConfig) -> tuple[StudyConfig, list[str], dict[str, Any]]:
        study = identity.as_begun(asked)
        now = Identity.of(study, problem.data, problem.drawn_test)
        digests = _missing_digests(stored, now)
        return study, identity.model_copy(update=digests).differences(study, now), digests

    today = compare(problem.study)
    if not today[1]:
        return today
    # Options that are spelled otherwise may mean the same, over the bundled files that the run began with.
    with suppress(InputError):
        return min(today, compare(as_bundled_before(problem.study)), key=lambda outcome: len(outcome[1]))
    return today


def _missing_digests(stored: dict[str, Any], now: Identity) -> dict[str, Any]:
    """A run that has no digest of something takes the one that it finds under the path that it recorded."""
    digests = now.model_dump(mode="json", include={"test", "scorer", *FILE_KEYS})
    return {
        name: digest
        for name, digest in digests.items()
        if digest
        and stored.get(name) is None
        and all(stored["settings"].get(key) == now.settings[key] for key in FILE_KEYS.get(name, ()))
    }


def read_identity(stored: dict[str, Any], study: StudyConfig, source: str) -> Identity:
    identity = Identity.parse(stored, source)
    settings = {_RENAMED.get(key, key): value for key, value in identity.settings.items()}
    changes: dict[str, Any] = {"settings": {k: v for k, v in settings.items() if not _is_retired(k)}}
    # Format 1 had no teachers, so asking for none is asking for what the run began with.
    is_untaught = "teacher" not in identity.settings and study.settings.teacher == NO_TEACHER
    if is_untaught and identity.given == given_digest(study, unless="teacher"):
        changes["given"] = given_digest(study)
    return identity.model_copy(update=changes)


def attributes_of_format_3(
    get: Callable[..., Any], study: StudyConfig, data: Dataset, has_trials: bool, folder: Path
) -> dict[str, Any]:
    """Return what to set in the outer study of an earlier run, whose attributes `get` reads."""
    settings = study.settings
    attributes: dict[str, Any] = {"refit_share": float(get("is_refitted", False))}
    with suppress(InputError, OSError):
        best = store.read_manifest(folder / "best")
        if _is_made_of(best, [folder / "models" / label for label in get("best", [])], get("is_refitted")):
            attributes["published"] = [best.sha256]
    if has_trials:
        # They were drawn with the `taught` settings even without a teacher, and their rivals must be too.
        attributes["untaught"] = get("run")
    if has_trials and (settings.metric or settings.teacher != NO_TEACHER):
        log.warning(
            "This run began under an earlier release, and keeps its trials, its settings and its rows. New "
            "trials differ a little: they keep a threshold only if it clearly helps, their dropout is not "
            "rounded, and a teacher of your own is given your own cells."
        )
    if has_trials and not data.validation.splitter().are_independent:
        log.warning(
            "This run began under an earlier release, which took the rows of a group or a period for "
            "independent. New trials need more evidence to split a leaf, and the intervals are wider."
        )
    if get("teacher") and settings.teacher != BUILT_IN_TEACHER and _were_cells_altered(data):
        attributes["teacher"] = get("teacher") | {"is_comparable": False}
    subject, scores = get("test", (None, None))
    if subject:
        *labels, rows = subject
        attributes["test_scores"] = {
            "labels": [label for label in labels if label != "refitted"],
            "refit_share": float("refitted" in labels),
            "rows": rows,
            "scores": scores,
        }
    return attributes


def _is_made_of(best: Manifest, models: list[Path], is_refitted: bool) -> bool:
    """Those runs recorded no digest of `best/`, and a refit left nothing of its weights as they were."""
    scored = [store.read_manifest(model) for model in models]
    if len(scored) == 1 and not is_refitted:
        return best.sha256 == scored[0].sha256
    shapes = [[tree.architecture for each in group for tree in each.trees] for group in ([best], scored)]
    return shapes[0] == shapes[1] and best.preprocessing == scored[0].preprocessing


def _were_cells_altered(data: Dataset) -> bool:
    """Format 2 gave a teacher the encoded value of each number, and a text file's other cells as text."""
    encoding = data.preprocessing.inputs
    table = data.train.table
    if table is None or not isinstance(encoding, TableEncoding):
        return False
    encoded = data.train.inputs.numpy()
    for column in encoding.columns:
        name = table.require(column.name, "a feature")
        cells = table.typed.frame[name]
        if column.kind != "number":
            is_same = cells.dtype == table.frame[name].dtype
        else:
            seen = encoded[:, encoding.features.index(column.name)]
            is_plain = cells.dtype.kind in "iuf" and not column.origin
            is_same = is_plain and np.allclose(cells.astype(float), seen, equal_nan=True)
        if not is_same:
            return True
    return False


def _is_retired(key: str) -> bool:
    section, _, name = key.partition(".")
    return section == "experimental" and name not in ExperimentalSettings.model_fields
