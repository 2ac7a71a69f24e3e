"""Encoding a table as the release of format 2 did, so that a run which it began is still recognised."""

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.encoding import TableEncoding


def as_format_2(preprocessing: Preprocessing) -> Preprocessing:
    """Return a preprocessing that gives the same encoded inputs and targets as that release, bit for bit.

    That release had no origins, and took the phases of a date before rounding it. It also took the centres
    and scales of such columns from the rounded values, so those are close to its own but not equal. The
    targets' floors stay, since they change no encoded value.
    """
    inputs = preprocessing.inputs
    if not isinstance(inputs, TableEncoding):
        return preprocessing
    center = tuple(mean + origin for mean, origin in zip(inputs.center, inputs.origins, strict=True))
    columns = tuple(map(_without_origin, inputs.columns))
    inputs = inputs.model_copy(update={"columns": columns, "center": center})
    return preprocessing.model_copy(update={"inputs": inputs})


def _without_origin(column: Column) -> Column:
    if column.kind == "category":
        return column
    if column.kind == "date":
        return column.model_copy(update={"origin": 0.0, "rounded": False})
    return column.model_copy(update={"origin": 0.0})
