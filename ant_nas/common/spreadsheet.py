"""Writing CSV files that are safe to open in a spreadsheet."""

import re

import pandas as pd

_FORMULA = re.compile(r"[=@\t\r].|[+-](?!\d*\.?\d+([eE][+-]?\d+)?\Z).*\w", re.DOTALL)


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """CSV text in which anything that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = frame.rename(columns=_as_text)
    for position, dtype in enumerate(safe.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):  # Each category is then looked at once.
            safe.isetitem(position, safe.iloc[:, position].map(_as_text, na_action="ignore"))
        elif not pd.api.types.is_numeric_dtype(dtype):
            cells = list(map(_as_text, safe.iloc[:, position].tolist()))
            safe.isetitem(position, pd.Series(cells, safe.index, dtype=object))
    return safe.to_csv(index=False, header=header, lineterminator="\n")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
