"""Taking over a saved model's preprocessing for new data."""

import logging

import numpy as np

from ant_nas.common.errors import InputError, listing
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.settings import DataSettings
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Classes

log = logging.getLogger(__name__)


def settings_to_inherit(
    saved: Preprocessing, settings: DataSettings, *, has_own_targets: bool
) -> DataSettings:
    """The model's task, and its target columns unless others are given."""
    if settings.task not in (None, saved.targets.task):
        raise InputError(f"grow_from: the model is for {saved.targets.task}, not {settings.task}.")
    target = settings.target or (() if has_own_targets else saved.targets.columns)
    return settings.model_copy(update={"task": saved.targets.task, "target": target})


def inherit_preprocessing(
    saved: Preprocessing, targets: Table, rows: np.ndarray, *, draws_test: bool
) -> Preprocessing:
    """The inputs are encoded as they were, since the weights depend on that. Classes may be added."""
    columns = saved.targets.columns
    is_reordered = sorted(targets.names) == sorted(columns) and tuple(targets.names) != columns
    if len(targets.names) != len(columns) or is_reordered:
        raise InputError(
            f"grow_from: the model predicts {listing(map(repr, columns))}, "
            f"but the targets are {listing(map(repr, targets.names))}."
        )
    if draws_test:
        log.warning(
            "The test rows are drawn from --data. If the saved model was trained on some of them, the test "
            "error will be too low: give --test-data."
        )
    if not isinstance(saved.targets, Classes):
        return saved.model_copy(update={"targets": saved.targets.extended(targets, rows)})
    classes = saved.targets.extended(targets)
    found = set(classes.encode(targets).tolist())
    if absent := [repr(label) for n, label in enumerate(classes.labels) if n not in found]:
        log.warning(f"The data has no rows of {listing(absent)}, so the model will unlearn those classes.")
    return saved.model_copy(update={"targets": classes})
