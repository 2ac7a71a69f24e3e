"""The two views of a table: standardised for networks, and in the user's own units for a readable tree."""

from dataclasses import replace

import numpy as np
import torch

from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.knots import typical_of

_MAX_ROWS = 20_000
"""So many give a median to well within the rounding that it gets."""


def in_own_units(data: Dataset) -> Dataset:
    """Return the data as a readable tree takes it. A missing number becomes a round one near the median."""
    encoding = data.preprocessing.inputs
    if not isinstance(encoding, TableEncoding):
        raise InputError(
            f"A readable tree is for a table, and this is {encoding.noun}. Leave --max-terms out."
        )
    rows = data.train.thinned(_MAX_ROWS)
    inputs = rows.raw(torch.arange(len(rows))).numpy()
    fills = [0.0] * len(encoding.features)
    for column, features in zip(encoding.columns, encoding.column_slices().values(), strict=True):
        if column.kind != "category":
            values = inputs[:, features.start]
            fills[features.start] = typical_of(column, values[~np.isnan(values)])
    inputs_in_own_units = encoding.model_copy(update={"fills": tuple(fills)})
    return _viewed_by(data, data.preprocessing.model_copy(update={"inputs": inputs_in_own_units}))


def standardised(preprocessing: Preprocessing) -> Preprocessing:
    """Undo `in_own_units`, and leave any other preprocessing as it is."""
    if not isinstance(encoding := preprocessing.inputs, TableEncoding) or not encoding.fills:
        return preprocessing
    return preprocessing.model_copy(update={"inputs": encoding.standardised()})


def for_networks(data: Dataset) -> Dataset:
    """Return the data for a readable tree's teacher or rival."""
    preprocessing = standardised(data.preprocessing)
    return data if preprocessing is data.preprocessing else _viewed_by(data, preprocessing)


def seen_by(preprocessing: Preprocessing, rows: Rows) -> Rows:
    return replace(rows, front_end=preprocessing.inputs.front_end())


def _viewed_by(data: Dataset, preprocessing: Preprocessing) -> Dataset:
    validation = seen_by(preprocessing, data.validation)
    return replace(
        data,
        preprocessing=preprocessing,
        train=seen_by(preprocessing, data.train),
        validation=validation,
        selection=validation if data.selection is data.validation else seen_by(preprocessing, data.selection),
        synthetic=data.synthetic and seen_by(preprocessing, data.synthetic),
    )
