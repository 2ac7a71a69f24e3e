"""A run: a folder and the studies in a database that belong together."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import optuna
from sqlalchemy import URL

from ant_nas.common.errors import InputError, listing
from ant_nas.data.dataset import Dataset
from ant_nas.search import identity
from ant_nas.search.presence import is_another_host_at_work
from ant_nas.search.run_folder import FORMAT, RunCard, RunFolder
from ant_nas.search.storage import Database
from ant_nas.search.study_file import Study
from ant_nas.search.urls import parse_url, sqlite_url

NLL = "validation NLL"
_COST_NAMES = {"macs": "multiply-accumulates a path", "n_params": "parameters a path"}
_RECORD = "ant_nas:run"
_START_ANEW = "To start another run, give it a new --name (and --out, if you set that)."


@dataclass(frozen=True)
class Run:
    name: str
    folder: RunFolder
    database: Database
    trials: optuna.Study
    """The outer study."""
    finals: optuna.Study
    """The long refinements of the best trials. Their budgets differ, so they have a study of their own."""

    @classmethod
    def join(cls, name: str, out: Path, url: URL | None, study: Study, data: Dataset) -> tuple[Self, Study]:
        """Create the run, or take part in it if it is the same search. Give the study as the run has it."""
        try:
            out.mkdir(parents=True, exist_ok=True)
        except FileExistsError:
            raise InputError(f"--out {out} is a file, but a run needs a folder.") from None
        except OSError as error:
            raise InputError(f"--out {out} cannot be created: {error.strerror}.") from None
        folder, knobs = RunFolder(out.resolve()), study.settings.experimental
        url = url or sqlite_url(folder.database)
        if url.get_backend_name() == "sqlite" and is_another_host_at_work(folder.live):
            raise InputError(
                f"Another host is searching in {out}, and SQLite is not safe across hosts. "
                "Give all of them the same --storage postgresql://..."
            )
        database = Database(
            url, folder.live / "lock", patience=knobs.outage_seconds, grace=knobs.grace_seconds
        )
        second = study.settings.second_objective
        objectives = [NLL, _COST_NAMES[second]] if second else [NLL]
        try:
            with database.lock():
                study = _claim(name, folder, database, objectives, study, data)
                finals = database.study(f"{name}/final", objectives)
        except BaseException:
            database.close()
            raise
        return cls(name, folder, database, database.load_study(name), finals), study

    @classmethod
    def open(cls, out: Path, storage: str | URL | None = None, **patience: float) -> Self:
        """Open a run that exists."""
        folder = RunFolder(out.resolve())
        if (card := folder.read_card()) is None:
            raise InputError(f"{out} is not a run's folder: it has no run.json. Give one such as runs/NAME.")
        if not isinstance(storage, URL):
            if card.storage and "***" in card.storage and not storage:
                raise InputError(
                    f"{out} is stored in {card.storage}. Give that with its password in ANT_NAS_STORAGE."
                )
            storage = parse_url(storage or card.storage) if card.storage else sqlite_url(folder.database)
        if storage.get_backend_name() == "sqlite" and not Path(str(storage.database)).is_file():
            raise InputError(f"The database of {out} is missing: {storage.database}")
        database = Database(storage, folder.live / "lock", **patience)
        if not database.has_study(f"{card.name}/final"):
            database.close()
            raise InputError(f"{database} has no run named {card.name!r}.")
        return cls(
            card.name,
            folder,
            database,
            database.load_study(card.name),
            database.load_study(f"{card.name}/final"),
        )

    def recall(self, key: str, default: Any = None) -> Any:
        """A fact about the whole run, stored by `remember`."""
        return _facts(self.database, self.name).get(f"ant_nas:{key}", default)

    def remember(self, key: str, value: Any) -> None:
        storage = self.database.storage
        storage.set_study_system_attr(storage.get_study_id_from_name(self.name), f"ant_nas:{key}", value)


def _facts(database: Database, name: str) -> dict[str, Any]:
    return database.storage.get_study_system_attrs(database.storage.get_study_id_from_name(name))


def _claim(
    name: str, folder: RunFolder, database: Database, objectives: list[str], study: Study, data: Dataset
) -> Study:
    """Check that the folder and the study belong to each other, or make them so if both are new."""
    card, exists = folder.read_card(), database.has_study(name)
    record = _facts(database, name).get(_RECORD) if exists else None
    location = None if database.url == sqlite_url(folder.database) else str(database)
    if card and card.name != name:
        raise InputError(
            f"{folder.root} holds the run {card.name!r}. Resume it with --name {card.name}, "
            "or give another --out."
        )
    if record is None:
        if exists and database.load_study(name).trials:
            raise InputError(f"{database} has a study {name!r} that ant-nas did not make. {_START_ANEW}")
        has_work = any((folder.root / part).exists() for part in ("models", "checkpoints"))
        if card and (has_work or card.storage != location):
            raise InputError(
                f"{folder.root} belongs to a run in {card.storage or folder.database}, and {database} "
                f"does not have it. To resume, give the --storage that it had. {_START_ANEW}"
            )
        card = RunCard(name=name, id=uuid.uuid4().hex, storage=location)
        folder.write_card(card)
        database.study(name, objectives)
        study_id = database.storage.get_study_id_from_name(name)
        record = {"format": FORMAT, "id": card.id, **identity.describe(study, data)}
        database.storage.set_study_system_attr(study_id, _RECORD, record)
        return study
    if record["format"] > FORMAT:
        raise InputError(f"The run {name!r} was made by a newer ant-nas. Upgrade ant-nas.")
    if card is None or card.id != record["id"]:
        raise InputError(
            f"{database} has a run {name!r}, but {folder.root} is not its folder. All hosts of a search must "
            f"share one --out folder, for its checkpoints and models. {_START_ANEW}"
        )
    study = identity.as_begun(record, study, data)
    if changed := identity.differences(record, identity.describe(study, data)):
        raise InputError(
            f"The run {name!r} cannot be resumed, because these differ: {listing(changed)}. {_START_ANEW}"
        )
    return study
