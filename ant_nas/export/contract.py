"""What each input and output of an export means. The C header and the JSON file both print these entries.

An export takes and gives (value - origin) × scale, where the value is the user's, in the stated unit. The
usual way in has no origins, so that a program may pass plain numbers. The exact way has those that a float
needs.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from ant_nas.data.encoding import Encoding
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.tables.columns import CategoryColumn, Column, NumberColumn
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.numbers import BOOLEANS
from ant_nas.data.targets import Classes, Quantities

_PER_CENT = 0.01


@dataclass(frozen=True)
class Entry:
    """One input or output. A field that is None does not apply to its type, and is not printed."""

    place: int
    name: str
    type: Literal[
        "number", "boolean", "category", "date", "time", "duration", "pixels", "channel", "probability"
    ]
    dtype: Literal["float32", "uint8", "int16", "string"] = "float32"
    unit: str = ""
    scale: float = 1.0
    origin: float = 0.0
    categories: tuple[str, ...] | None = None
    """A category's code is its position here. The empty one stands for a missing cell."""
    match_case: bool | None = None
    words: dict[str, float] | None = None
    """These are the texts of a boolean, with their values."""
    missing: tuple[str | float, ...] | None = None
    """These words and numbers mean a missing cell in this column, besides the usual words."""
    black: float | None = None
    white: float | None = None
    minimum: float | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def input_entries(encoding: Encoding, *, exact: bool) -> list[Entry]:
    entries = _INPUTS.get(encoding.kind, _of_an_array)(encoding)
    return entries if exact else _without_origins(entries)


def output_entries(targets: Classes | Quantities, *, exact: bool) -> list[Entry]:
    if isinstance(targets, Classes):
        return [Entry(place, str(label), "probability") for place, label in enumerate(targets.labels)]
    entries = []
    for place, (name, origin) in enumerate(zip(targets.columns, targets.origins, strict=True)):
        is_bounded = targets.least_answers[place] > 0
        entry = Entry(place, name, "number", origin=origin, minimum=0.0 if is_bounded else None)
        entries.append(_in_unit(entry, targets.units[place] if targets.units else ""))
    return entries if exact else _without_origins(entries)


def _of_an_array(encoding: Encoding) -> list[Entry]:
    """Every kind's front end takes an array of numbers, which is all that can be said without an entry."""
    return [Entry(0, encoding.kind, "number", unit="values as in training")]


def _of_images(encoding: ImageEncoding) -> list[Entry]:
    unit = "pixel values as in training"
    return [Entry(0, "image", "pixels", unit=unit, black=encoding.black, white=encoding.white)]


def _of_signals(encoding: SignalEncoding) -> list[Entry]:
    """A place is a channel's position within each sample."""
    windowing = encoding.windowing
    if windowing.is_audio:
        return [Entry(0, "audio", "channel", unit="share of full scale, from -1 to 1")]
    names = windowing.channels or map(str, range(windowing.n_channels))
    return [Entry(place, name, "channel", unit="values as in training") for place, name in enumerate(names)]


def _of_table(encoding: TableEncoding) -> list[Entry]:
    entries = []
    for place, (column, features) in enumerate(
        zip(encoding.columns, encoding.column_slices().values(), strict=True)
    ):
        # Older models do not say which columns are booleans. Features of 0 and 1 are never rescaled, though.
        may_be_boolean = encoding.scale[features.start] == 1 and 0 < encoding.center[features.start] <= 1
        entries.append(_of_column(place, column, may_be_boolean))
    return entries


_INPUTS: dict[str, Callable[[Any], list[Entry]]] = {
    "images": _of_images,
    "signals": _of_signals,
    "table": _of_table,
}


def _of_column(place: int, column: Column, may_be_boolean: bool) -> Entry:
    name = column.name
    if isinstance(column, CategoryColumn):
        return Entry(place, name, "category", categories=column.categories, match_case=column.match_case)
    if isinstance(column, NumberColumn):
        entry = Entry(place, name, "number", origin=column.origin)
        entry = replace(entry, missing=(*column.missing, *column.sentinels) or None)
        is_boolean = may_be_boolean if column.is_boolean is None else column.is_boolean
        if is_boolean and not column.per_cent and not column.unit:
            return replace(entry, type="boolean", words=BOOLEANS)
        return _in_unit(entry, "%" if column.per_cent else column.unit)
    if column.kind == "date":
        return Entry(place, name, "date", unit="days since 1970-01-01 UTC", origin=column.origin)
    if column.is_clock:
        return Entry(place, name, "time", unit="seconds since midnight", origin=column.origin)
    return Entry(place, name, "duration", unit="seconds", origin=column.origin)


def _in_unit(entry: Entry, unit: str) -> Entry:
    """A cell of 45% is read as 0.45, so the model's numbers are scaled already."""
    scale = _PER_CENT if unit == "%" else 1.0
    return replace(entry, unit=unit, scale=scale, origin=entry.origin / scale)


def _without_origins(entries: list[Entry]) -> list[Entry]:
    return [replace(entry, origin=0.0) for entry in entries]
