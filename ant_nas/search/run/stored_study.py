"""One Optuna study of a run, through Optuna's public interface."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import optuna
from optuna.exceptions import ExperimentalWarning
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from ant_nas.search.run.database import Database, has_study

NLL = "validation NLL"
"""The name of the first objective."""


def create_study(storage: BaseStorage, name: str, objectives: Sequence[str]) -> int:
    """Make a study that minimises, unless it exists. Give its id."""
    if not has_study(storage, name):
        study = optuna.create_study(
            storage=storage,
            study_name=name,
            directions=["minimize"] * len(objectives),
            sampler=optuna.samplers.RandomSampler(),
            load_if_exists=True,
        )
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            study.set_metric_names(list(objectives))
    return storage.get_study_id_from_name(name)


class StoredStudy:
    """ant-nas queues the trials itself, so the study's sampler and pruner are idle."""

    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self.id = database.storage.get_study_id_from_name(name)
        self.study = self._load(database.storage)
        self._database = database
        self._storage = database.storage

    @classmethod
    def create(cls, database: Database, name: str, objectives: Sequence[str]) -> Self:
        create_study(database.storage, name, objectives)
        return cls(database, name)

    def trials(self) -> list[FrozenTrial]:
        return self._database.retrying(lambda: self._cached.get_trials(deepcopy=False))

    def add(self, template: FrozenTrial) -> FrozenTrial:
        """Unlike `Study.add_trial`, this says which trial it has made."""
        return self._storage.get_trial(self._storage.create_new_trial(self.id, template))

    def trial_id(self, trial: FrozenTrial) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self.id, trial.number)

    def get(self, key: str, default: Any = None) -> Any:
        """One of the attributes that ant-nas keeps for itself."""
        return self._storage.get_study_system_attrs(self.id).get(f"ant_nas:{key}", default)

    def set(self, key: str, value: Any) -> None:
        self._storage.set_study_system_attr(self.id, f"ant_nas:{key}", value)

    def remembered(self, key: str, subject: Mapping[str, Any], compute: Callable[[], Any]) -> Any:
        """Return what `compute` gives, and call it again only once the `subject` has changed."""
        stored = self.get(key, {})
        if stored.get("subject") != subject:
            stored = {"subject": subject, "value": compute()}
            self.set(key, stored)
        return stored["value"]

    @cached_property
    def _cached(self) -> optuna.Study:
        """Optuna caches finished trials only for a study that it loads from its own class of storage."""
        return self._load(self._database.backend)

    def _load(self, storage: BaseStorage) -> optuna.Study:
        return optuna.load_study(
            study_name=self.name, storage=storage, sampler=optuna.samplers.RandomSampler()
        )
