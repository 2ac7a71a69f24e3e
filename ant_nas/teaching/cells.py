"""The form in which a user's teacher gets a table: that of the training data, wherever the rows are from."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.table import Table


class TrainingForm:
    """It keeps the training table's names and types, and none of its rows."""

    def __init__(self, training: Table, encoding: TableEncoding) -> None:
        typed = training.typed
        self._encoding = encoding
        self._is_named = typed.named
        self._labels = typed.labels
        self._dtypes = typed.frame.dtypes
        self._texts = {name for name in typed.names if is_string_dtype(typed.frame[name].dropna())}

    def typed(self, table: Table) -> Table:
        """A text file or an array has no types of its own for each column, so it takes the training ones."""
        if table.named and not table.is_text:
            return table
        table = self._encoding.by_name(table)
        frame = table.typed.frame.copy(deep=False)
        for name, dtype in self._dtypes.items():
            if found := table.find(name):
                # A column of 1, 2 and 3+ is text even in a file that has no 3+.
                cells = frame[found]
                if name in self._texts:
                    cells = table.frame[found].astype(str).where(cells.notna())
                frame[found] = _as(cells, dtype)
        return replace(table, frame=frame, named=True, is_text=False)

    def inputs(self, table: Table, index: np.ndarray, model: Any) -> pd.DataFrame | np.ndarray:
        """Return these rows of a `typed` table, as the model takes them."""
        table = self._encoding.by_name(table)
        frame = table.frame.iloc[index].reset_index(drop=True)
        # A model that knows its columns gets those alone, under its names. LightGBM writes a space as _.
        underscored = {re.sub(r"\s", "_", name): name for name in table.names}
        wanted = _feature_names(model)
        found = [table.find(name) or underscored.get(name) for name in wanted]
        if self._is_named and wanted and all(found):
            return frame[found].set_axis(wanted, axis=1)
        names = [name for name in self._encoding.order if table.find(name)]
        frame = frame[list(map(table.find, names))]
        if not self._is_named:
            return frame.to_numpy()
        return frame.set_axis([self._labels.get(name, name) for name in names], axis=1)


def _as(cells: pd.Series, dtype: Any) -> pd.Series:
    """Convert the cells, unless that would change or lose one."""
    if isinstance(dtype, pd.CategoricalDtype):
        unseen = pd.Index(cells.dropna().unique()).difference(dtype.categories)
        return cells.astype(pd.CategoricalDtype([*dtype.categories, *unseen], dtype.ordered))
    with suppress(TypeError, ValueError):
        converted = cells.astype(dtype)
        if dtype.kind in "fM" or (
            (converted == cells)[cells.notna()].all() and converted.count() == cells.count()
        ):
            return converted
    return cells


def _feature_names(model: Any) -> list[str]:
    """scikit-learn's estimators and LightGBM's Booster each have their own way to tell."""
    names = (
        model.feature_name() if hasattr(model, "feature_name") else getattr(model, "feature_names_in_", ())
    )
    return list(map(str, names))
