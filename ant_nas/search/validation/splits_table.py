"""`splits.csv`, which says where each row went."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from ant_nas.common.files import write_file
from ant_nas.common.spreadsheet import to_csv
from ant_nas.config.problem import Problem
from ant_nas.data.rows import Rows
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.validation.folds import Folds

log = logging.getLogger(__name__)

_OPENING = b"source,row,split"
_UNUSED = "left out"
"""Such a row has no target, or a weight of 0."""


def write_splits(folder: RunFolder, problem: Problem) -> None:
    """Earlier releases left this name to the user, so a file that has it is no reason to refuse the run."""
    if (folder.splits.exists() or folder.splits.is_symlink()) and not _is_own(folder.splits):
        log.warning(
            f"{folder.splits} is not ant-nas's own, so it stays. Move it, and a run will write its own."
        )
        return
    data = problem.data
    splits = [("train", data.train), ("validation", data.validation), ("validation", data.selection)]
    splits += [("test", problem.test)] if problem.test else []
    sources: dict[str, list[tuple[str, Rows]]] = {}
    for name, rows in splits:
        source = "data" if rows.inputs is data.train.inputs else f"{name} data"
        sources.setdefault(source, []).append((name, rows))
    tables = {source: _table(source, parts) for source, parts in sources.items()}
    if problem.study.settings.folds:
        tables["data"]["fold"] = _fold_numbers(Folds.of(data, problem.study.settings))
    table = pd.concat(tables.values(), ignore_index=True)
    repeated = table.columns.intersection(["source", "split", "group", "time"])
    write_file(folder.splits, to_csv(table.astype(dict.fromkeys(repeated, "category"))))


def _is_own(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline().startswith(_OPENING) and file.readline().startswith(b"data,")


def _table(source: str, parts: list[tuple[str, Rows]]) -> pd.DataFrame:
    """Return a line for each row of one file."""
    first = parts[0][1]
    names = first.names
    assert names, "these rows were read from a file"
    splits = np.full(len(names.numbers), _UNUSED, dtype=object)
    groups = np.full(len(splits), None, dtype=object)
    times = groups.copy()
    for name, rows in parts:
        index = rows.index.numpy()
        splits[index] = name
        if rows.groups is not None:
            groups[index] = np.array(names.groups, dtype=object)[rows.groups]
        if rows.times is not None:
            times[index] = names.of_times(rows.times)
    columns = {
        "source": source,
        "row": names.numbers,
        "split": splits,
        "file": names.files,
        **({} if names.places is None else {end: names.places[end].to_numpy() for end in ("start", "end")}),
        "group": None if first.groups is None else groups,
        "time": None if first.times is None else times,
    }
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def _fold_numbers(folds: Folds) -> pd.Series:
    """Return the fold that scores each row, counted from 1."""
    numbers = pd.Series(pd.NA, range(len(folds.rows.inputs)), dtype="Int64")
    for fold in range(len(folds.parts)):
        numbers.iloc[folds.scored_rows(fold).index.numpy()] = fold + 1
    return numbers
