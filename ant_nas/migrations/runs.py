"""The records of runs of formats 1 and 2."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.config.identity import FILE_KEYS, Identity, given_digest
from ant_nas.config.problem import Problem
from ant_nas.config.study import StudyConfig
from ant_nas.growth.settings import NO_TEACHER, OWN_TEACHER
from ant_nas.predictor import store
from ant_nas.training.settings import ExperimentalSettings

log = logging.getLogger(__name__)


def resume(
    stored: dict[str, Any], problem: Problem, source: str
) -> tuple[StudyConfig, list[str], dict[str, Any]]:
    """Compare a record of any format with a problem.

    Return the study as the run began it, what differs, and the digests that the record lacked.
    """
    identity = read_identity(stored, problem.study, source)
    study = identity.as_begun(problem.study)
    now = Identity.of(study, problem.data, problem.drawn_test)
    digests = _missing_digests(stored, now)
    return study, identity.model_copy(update=digests).differences(study, now), digests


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
    changes: dict[str, Any] = {"settings": {k: v for k, v in identity.settings.items() if not _is_retired(k)}}
    # Format 1 had no teachers, so asking for none is asking for what the run began with.
    is_untaught = "teacher" not in identity.settings and study.settings.teacher == NO_TEACHER
    if is_untaught and identity.given == given_digest(study, unless="teacher"):
        changes["given"] = given_digest(study)
    return identity.model_copy(update=changes)


def attributes_of_format_3(
    get: Callable[..., Any], study: StudyConfig, has_trials: bool, best: Path
) -> dict[str, Any]:
    """Return what to set in the outer study of an earlier run, whose attributes `get` reads."""
    settings = study.settings
    attributes: dict[str, Any] = {"refit_share": float(get("is_refitted", False))}
    with suppress(InputError, OSError):
        attributes["published"] = [store.read_manifest(best).sha256]
    if has_trials:
        # They were drawn with the `taught` settings even without a teacher, and their rivals must be too.
        attributes["untaught"] = get("run")
    if has_trials and (settings.metric or settings.teacher != NO_TEACHER):
        log.warning(
            "This run began under an earlier release, and keeps its trials, its settings and its rows. New "
            "trials differ a little: they keep a threshold only if it clearly helps, their dropout is not "
            "rounded, and a teacher of your own is given your own cells."
        )
    if get("teacher") and settings.teacher != OWN_TEACHER:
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


def _is_retired(key: str) -> bool:
    section, _, name = key.partition(".")
    return section == "experimental" and name not in ExperimentalSettings.model_fields
