"""Features that give the target away."""

import logging
from collections.abc import Sequence

import numpy as np

from ant_nas.common.errors import listing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.table import Table, fold

log = logging.getLogger(__name__)

_MIN_ROWS = 25
_MAX_ROWS = 1_000
_AGREEMENT = 0.999


def repeated_targets(inputs: Table, targets: Table) -> list[str]:
    """The columns that have a target's name and its cells, as a merge of two tables leaves them."""
    stems = {fold(name): name for name in targets.names}
    copies = []
    for name in inputs.names:
        target = stems.get(fold(name.rpartition(" (")[0] or name))
        if target and np.array_equal(inputs.factorize(name)[0], targets.factorize(target)[0]):
            log.warning(f"Leaving out {name!r}, which repeats the target.")
            copies.append(name)
    return copies


def announce_leaks(rows: Rows, columns: Sequence[Column]) -> None:
    """A leak is a column with one value for each class, or a linear function of a quantity."""
    if len(rows) < _MIN_ROWS:
        return
    rows = rows.thinned(_MAX_ROWS)
    matrix = rows.inputs.numpy()[rows.index.numpy()]
    y = rows.y.numpy()
    ends = np.cumsum([len(column.features) for column in columns])
    leaks = []
    for column, features in zip(columns, np.split(matrix, ends[:-1], axis=1), strict=True):
        values = (
            features.argmax(1)
            if column.kind == "category"
            else np.nan_to_num(features[:, 0]).astype(np.float64)
        )
        if _renames_classes(values, y) if y.ndim == 1 else _follows(values, y):
            leaks.append(repr(column.name))
    if leaks:
        log.warning(
            f"{listing(leaks)} gives the target away, so the scores will flatter. "
            "If it is not known at prediction, leave it out with --set 'data.ignore=[NAME]'."
        )


def _renames_classes(values: np.ndarray, classes: np.ndarray) -> bool:
    typical = np.empty(classes.max() + 1)
    typical[classes] = values
    if (typical[classes] == values).mean() < _AGREEMENT:
        return False
    return len(np.unique(values)) == len(np.unique(classes)) > 1


def _follows(values: np.ndarray, quantities: np.ndarray) -> bool:
    centred = values - values.mean()
    targets = quantities - quantities.mean(0)
    norms = np.linalg.norm(centred) * np.linalg.norm(targets, axis=0)
    return bool((np.abs(centred @ targets) > _AGREEMENT * norms).any())
