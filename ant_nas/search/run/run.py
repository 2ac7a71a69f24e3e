"""A run: a folder and the studies in a database that belong together."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import URL

from ant_nas.common.errors import InputError, listing
from ant_nas.config.identity import Identity
from ant_nas.config.problem import Problem
from ant_nas.config.study import StudyConfig
from ant_nas.migrations import runs as migrations
from ant_nas.model.costs import MEASURES
from ant_nas.predictor.scoring.metrics import Metric
from ant_nas.predictor.scoring.scorers import chosen_metric
from ant_nas.search.run.database import Database
from ant_nas.search.run.folder import FORMAT, RunFolder, RunManifest
from ant_nas.search.run.records import TreeKey
from ant_nas.search.run.stored_study import NLL, StoredStudy
from ant_nas.search.run.urls import parse_url, sqlite_url
from ant_nas.search.workers.heartbeat import is_another_host_at_work

_START_ANEW = "To start another run, give it a new --name (and --out, if you set that)."


class NotTheSameSearch(InputError):
    def __init__(self, message: str, fingerprint: str = "", image_size: int | None = None) -> None:
        super().__init__(message)
        self.fingerprint = fingerprint
        """The data that the run began with had this one."""
        self.image_size = image_size
        """The run's backbone took images of this side."""


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    database: Database
    outer: StoredStudy
    """Each of its trials is one tree."""
    finals: StoredStudy
    """The further refinements of the best trees. Their budgets differ, so they have a study of their own."""

    @classmethod
    def join(cls, name: str, out: Path, url: URL | None, problem: Problem) -> tuple[Self, StudyConfig]:
        """Create the run, or take part in it if it is the same search. Give the study as the run has it."""
        folder = RunFolder(out.resolve())
        try:
            out.mkdir(parents=True, exist_ok=True)
        except FileExistsError:
            raise InputError(f"--out {out} is a file, but a run needs a folder.") from None
        except OSError as error:
            raise InputError(f"--out {out} cannot be created: {error.strerror}.") from None
        study = problem.study
        experimental = study.settings.experimental
        url = url or sqlite_url(folder.database)
        if url.get_backend_name() == "sqlite" and is_another_host_at_work(folder.live):
            raise InputError(
                f"Another host is searching in {out}, and SQLite is not safe across hosts. "
                "Give all of them the same --storage postgresql://..."
            )
        database = Database(
            url, folder.live / "lock", patience=experimental.outage_seconds, grace=experimental.grace_seconds
        )
        second = study.settings.second_objective
        first = _objective_name(chosen_metric(study.settings.metric, problem.data))
        objectives = [first, f"{MEASURES[second].noun} a path"] if second else [first]
        try:
            with database.lock():
                study = _create_or_resume(name, folder, database, objectives, problem)
                finals = StoredStudy.create(database, f"{name}/final", objectives)
                n_trials = len(StoredStudy(database, name).trials())
                folder.refuse_files_of_later_trees({"trial": n_trials, "final": len(finals.trials())})
        except BaseException:
            database.close()
            raise
        return cls(name, folder, database, StoredStudy(database, name), finals), study

    @classmethod
    def open(cls, out: Path, storage: str | URL | None = None, **patience: float) -> Self:
        """Open a run that exists."""
        folder = RunFolder(out.resolve())
        if (manifest := folder.read_manifest()) is None:
            raise InputError(f"{out} is not a run's folder: it has no run.json. Give one such as runs/NAME.")
        if not isinstance(storage, URL):
            if manifest.storage and "***" in manifest.storage and not storage:
                raise InputError(
                    f"{out} is stored in {manifest.storage}. Give that with its password in ANT_NAS_STORAGE."
                )
            storage = (
                parse_url(storage or manifest.storage) if manifest.storage else sqlite_url(folder.database)
            )
        if storage.get_backend_name() == "sqlite" and not Path(str(storage.database)).is_file():
            raise InputError(f"The database of {out} is missing: {storage.database}")
        database = Database(storage, folder.live / "lock", **patience)
        if not database.has_study(f"{manifest.name}/final"):
            database.close()
            raise InputError(f"{database} has no run named {manifest.name!r}.")
        outer = StoredStudy(database, manifest.name)
        return cls(manifest.name, folder, database, outer, StoredStudy(database, f"{manifest.name}/final"))

    def growth_study_name(self, tree: TreeKey) -> str:
        return f"{self.name}/growth/{tree}"


def _objective_name(metric: Metric | None) -> str:
    if metric is None:
        return NLL
    return f"{'minus ' if metric.greater_is_better else ''}validation {metric.noun}"


def _create_or_resume(
    name: str, folder: RunFolder, database: Database, objectives: list[str], problem: Problem
) -> StudyConfig:
    """Check that the folder and the study belong to each other, or make them so if both are new."""
    manifest = folder.read_manifest()
    if manifest and manifest.name != name:
        raise InputError(
            f"{folder.root} holds the run {manifest.name!r}. Resume it with --name {manifest.name}, "
            "or give another --out."
        )
    outer = StoredStudy(database, name) if database.has_study(name) else None
    if outer and outer.get("run"):
        return _resume(outer, folder, database, problem)
    if outer and outer.trials():
        raise InputError(f"{database} has a study {name!r} that ant-nas did not make. {_START_ANEW}")
    location = None if database.url == sqlite_url(folder.database) else str(database)
    has_work = any((folder.root / part).exists() for part in ("models", "checkpoints"))
    if manifest and (has_work or manifest.storage != location):
        raise InputError(
            f"{folder.root} belongs to a run in {manifest.storage or folder.database}, and {database} "
            f"does not have it. To resume, give the --storage that it had. {_START_ANEW}"
        )
    study = problem.study
    manifest = RunManifest(name=name, id=uuid.uuid4().hex, storage=location)
    folder.write_manifest(manifest)
    identity = Identity.of(study, problem.data, problem.drawn_test).model_dump(mode="json")
    StoredStudy.create(database, name, objectives).set(
        "run", {"format": FORMAT, "id": manifest.id, **identity}
    )
    return study


def _resume(outer: StoredStudy, folder: RunFolder, database: Database, problem: Problem) -> StudyConfig:
    stored = outer.get("run")
    if stored["format"] > FORMAT:
        raise InputError(f"The run {outer.name!r} was made by a newer ant-nas. Upgrade ant-nas.")
    manifest = folder.read_manifest()
    if manifest is None or manifest.id != stored["id"]:
        raise InputError(
            f"{database} has a run {outer.name!r}, but {folder.root} is not its folder. All hosts of a "
            f"search must share one --out folder, for its checkpoints and models. {_START_ANEW}"
        )
    source = f"The record of the run {outer.name!r} is damaged"
    study, changed, digests = migrations.resume(stored, problem, source)
    if changed:
        message = f"The run {outer.name!r} cannot be resumed, because these differ: {listing(changed)}."
        raise NotTheSameSearch(f"{message} {_START_ANEW}", stored["data"], stored.get("image_size"))
    if stored["format"] < FORMAT:
        for key, value in migrations.attributes_of_format_3(
            outer.get, study, problem.data, bool(outer.trials()), folder.root
        ).items():
            outer.set(key, value)
    if (record := stored | digests | {"format": FORMAT}) != stored:
        outer.set("run", record)
    return study
