"""Columns that say whose each row is."""

import re

import numpy as np

from ant_nas.data.rows import Rows
from ant_nas.data.tables.table import Table, fold

_OWNERS = (
    "subject|subj|patient|person|participant|individual|volunteer|respondent|speaker|writer|author|user|"
    "customer|client|member|student|employee|driver|player|household|animal|"
    "device|sensor|machine|unit|meter|vehicle|station|serial|session|recording|record"
)
_IDENTITY = re.compile(
    rf"({_OWNERS})([\W_]?(name|code|no|nr|num|number))?|(.*[\W_])?({_OWNERS})[\W_]?(id|uuid|key)|id"
)
_MIN_OWNERS = 5
"""A column with fewer values, such as a `device` that is a phone or a tablet, is an ordinary category."""
_MIN_SHARED = 0.2
"""A few people who come twice hardly move a score."""


def is_named_like_an_owner(name: str) -> bool:
    return bool(_IDENTITY.fullmatch(fold(name)))


def identity_columns(table: Table, train: Rows, held: Rows) -> list[str]:
    """Return the columns that are named like a person or a device, and whose values are on both sides."""
    named = [name for name in table.names if is_named_like_an_owner(name)]
    return [name for name in named if _is_on_both_sides(table, name, train, held)]


def _is_on_both_sides(table: Table, name: str, train: Rows, held: Rows) -> bool:
    column = table.frame[name]
    if column.dtype.kind == "f" and (column.dropna() % 1).any():  # It is a sensor's reading, not its name.
        return False
    codes, cells = table.factorize(name)
    known = np.setdiff1d(codes[train.index.numpy()], np.flatnonzero(cells == ""))
    return len(known) >= _MIN_OWNERS and np.isin(codes[held.index.numpy()], known).mean() >= _MIN_SHARED
