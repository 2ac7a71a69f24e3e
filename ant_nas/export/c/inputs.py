"""How a C file takes each kind of input, and turns it into what the front end reads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ant_nas.data.encoding import Encoding
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.kinds import entry_for
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.signals.arrays import as_int16
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.signals.windowing import FULL_SCALE, Windowing
from ant_nas.data.tables.columns import CategoryColumn, Column, DateColumn, NumberColumn, TimeColumn
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.numbers import BOOLEANS, MISSING, canonical
from ant_nas.export.contract import Entry, input_entries, output_entries
from ant_nas.export.ends import Cycles, in_two_floats

Arrays = dict[str, np.ndarray]

_ROOM_FOR_ZEROS = 24
"""A category such as 12 may be given as +12.000000."""


@dataclass(frozen=True)
class CInput:
    template: str
    """It has the macros `declarations`, `usage` and `exact_usage` for the header, and `helpers` and `encode`
    for the C file."""
    type: str
    length: int
    entries: list[Entry]
    """This is the contract of the usual way in."""
    context: dict[str, Any]
    example: Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
    """It makes up an input, as C takes it and as the front end does."""
    arrays: Arrays = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)
    is_rounded: bool = False
    """Whether `type` is coarser than the training inputs may have been."""
    n_angles: int = 0
    """Encoding it takes so many sines and cosines."""
    byte_values: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    """If the inputs are bytes, each stands for one of these."""
    windowing: Windowing | None = None
    """If there is one, the C file also takes a live stream, and cuts it so."""


def c_input(encoding: Encoding) -> CInput:
    return entry_for(encoding, _INPUTS, "C export")(encoding)


def _of_images(encoding: ImageEncoding) -> CInput:
    """Pixels are bytes. They keep the training range if it could be one of bytes, as the digits' 0 to 16."""
    black, step, white = 0.0, 1.0, int(encoding.white)
    if encoding.black < 0 or encoding.white not in range(15, 256):
        black, step, white = encoding.black, (encoding.white - encoding.black) / 255 or 1.0, 255
    (entry,) = input_entries(encoding, exact=False)
    byte_values = np.arange(256, dtype=np.float32) * np.float32(step) + np.float32(black)

    def example(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pixels = random.integers(white + 1, size=encoding.shape, dtype=np.uint8)
        return np.moveaxis(pixels, 0, -1).ravel(), byte_values[pixels]

    return CInput(
        "image.jinja",
        "uint8_t",
        math.prod(encoding.shape),
        [replace(entry, dtype="uint8", origin=black, scale=1 / step)],
        {"shape": encoding.shape, "black": black, "step": step, "white": white},
        example,
        is_rounded=(encoding.black, encoding.white) != (0, 255),
        byte_values=byte_values,
    )


def _of_signals(encoding: SignalEncoding) -> CInput:
    windowing = encoding.windowing
    entries = input_entries(encoding, exact=False)
    if windowing.is_audio:
        entries = [replace(entry, dtype="int16", scale=FULL_SCALE) for entry in entries]
    sample = "int16_t" if windowing.is_audio else "float"

    def example(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        values = random.normal(encoding.center, encoding.scale, (1, windowing.window, windowing.n_channels))
        values = as_int16(values / FULL_SCALE) if windowing.is_audio else values.astype(np.float32)
        return values.ravel(), np.moveaxis(values, -1, 0)

    length = windowing.window * windowing.n_channels
    context = {"windowing": windowing}
    return CInput("signal.jinja", sample, length, entries, context, example, windowing=windowing)


def _of_table(encoding: TableEncoding) -> CInput:
    columns = encoding.columns
    categorical = [column for column in columns if isinstance(column, CategoryColumn)]
    texts = [*MISSING, *(text for column in categorical for text in folded_categories(column))]
    entries = input_entries(encoding, exact=False)
    booleans = {word.encode(): int(value) for word, value in (BOOLEANS | {"0": 0, "1": 1}).items()}
    context = {
        "runs": _runs(encoding),
        "text_room": max(map(len, texts)) + _ROOM_FOR_ZEROS,
        "has_texts": any(map(_has_texts, entries)),
        "booleans": np.frombuffer(_section(booleans, match_case=False), np.uint8),
    }
    arrays = _category_arrays(columns) | _number_arrays(columns)
    names = {"columns": [column.name for column in columns]}
    example = partial(_example_row, encoding)
    n_angles = sum(2 * len(each.periods) for each in columns if isinstance(each, DateColumn | TimeColumn))
    return CInput(
        "table.jinja", "float", len(columns), entries, context, example, arrays, names, n_angles=n_angles
    )


def _example_row(encoding: TableEncoding, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw the categories and the plain numbers. Dates, times and other numbers are missing."""
    cells = np.full(len(encoding.columns), np.nan, np.float32)
    features = np.full(len(encoding.features), np.nan, np.float32)
    for n, (column, own) in enumerate(zip(encoding.columns, encoding.column_slices().values(), strict=True)):
        if isinstance(column, CategoryColumn):
            cells[n] = random.integers(len(column.categories))
            features[own] = np.arange(len(column.categories)) == cells[n]
        elif isinstance(column, NumberColumn):
            if not (column.origin or column.sentinels):
                cells[n] = random.normal(encoding.center[own.start], encoding.scale[own.start])
            features[own] = [cells[n], np.isnan(cells[n])][: len(column.features)]
    return cells, features


_INPUTS: dict[str, Callable[[Any], CInput]] = {
    "images": _of_images,
    "signals": _of_signals,
    "table": _of_table,
}


@dataclass(frozen=True)
class _Run:
    """A column or, if they are plain numbers, several in a row."""

    column: Column
    first_input: int
    first_feature: int
    first_sentinel: int
    first_origin: int
    cycles: Cycles | None
    length: int = 1

    @property
    def is_plain(self) -> bool:
        return _is_plain(self.column)


def _runs(encoding: TableEncoding) -> list[_Run]:
    runs: list[_Run] = []
    feature = 0
    sentinel = 0
    origin = 0
    for n, column in enumerate(encoding.columns):
        if runs and _is_plain(column) and runs[-1].is_plain:
            runs[-1] = replace(runs[-1], length=runs[-1].length + 1)
        else:
            center = encoding.center[feature]
            cycles = Cycles.of(column, center) if isinstance(column, DateColumn | TimeColumn) else None
            runs.append(_Run(column, n, feature, sentinel, origin, cycles))
        feature += len(column.features)
        sentinel += len(column.sentinels) if isinstance(column, NumberColumn) else 0
        origin += len(_origin_floats(column))
    return runs


def _is_plain(column: Column) -> bool:
    return isinstance(column, NumberColumn) and not (column.flag_missing or column.sentinels or column.origin)


def _has_texts(entry: Entry) -> bool:
    has_stray_words = any(isinstance(each, str) for each in entry.missing or ())
    return has_stray_words or entry.type in ("category", "boolean")


def _origin_floats(column: Column) -> tuple[float, ...]:
    return in_two_floats(column.origin) if column.kind != "category" and column.origin else ()


def _number_arrays(columns: Sequence[Column]) -> Arrays:
    """The exact way in gets a sentinel less its column's origin, like any other number."""
    numbers = [column for column in columns if isinstance(column, NumberColumn)]
    sentinels = [sentinel for column in numbers for sentinel in column.sentinels]
    counted = [sentinel - column.origin for column in numbers for sentinel in column.sentinels]
    floats = {
        "sentinels": sentinels,
        "sentinels_exact": counted if counted != sentinels else [],
        "origins": [part for column in columns for part in _origin_floats(column)],
    }
    return {name: np.array(values, np.float32) for name, values in floats.items() if values}


def _category_arrays(columns: Sequence[Column]) -> Arrays:
    """A section for each column, and a last one of the words for a missing cell.

    A section is empty, or has a byte for whether case matters and then entries: a code, a text, and a zero.
    """
    if not any(isinstance(column, CategoryColumn) for column in columns):
        return {}
    sections = [
        _section(folded_categories(column), column.match_case) if isinstance(column, CategoryColumn) else b""
        for column in columns
    ]
    sections.append(_section({word.encode(): 0 for word in MISSING}, match_case=False))
    return {
        "sections": np.cumsum([0, *map(len, sections)], dtype=np.uint32),
        "categories": np.frombuffer(b"".join(sections), np.uint8),
    }


def folded_categories(column: CategoryColumn) -> dict[bytes, int]:
    """The codes by what the C file folds a text to. It knows the spaces and the letter case of ASCII only."""
    codes = {}
    for spelling, code in column.codes_by_spelling().items():
        text = b" ".join(spelling.encode().split())
        text = canonical((text if column.match_case else text.lower()).decode()).encode()
        if text and b"\0" not in text:
            codes[text] = code
    return codes


def _section(codes: dict[bytes, int], match_case: bool) -> bytes:
    return bytes([match_case]) + b"".join(bytes([codes[text], *text, 0]) for text in sorted(codes))


@dataclass(frozen=True)
class Way:
    """A function by which a program asks a C file for an answer, with its contract."""

    is_exact: bool
    type: str
    """This is the C type of an input."""
    inputs: list[Entry]
    outputs: list[Entry]

    @property
    def suffix(self) -> str:
        """This ends the names of the way's functions and arrays."""
        return "_exact" if self.is_exact else ""


def ways_in(preprocessing: Preprocessing) -> list[Way]:
    """Return the usual way, and the exact one if the usual one would round what the model tells apart."""
    encoding, targets = preprocessing.inputs, preprocessing.targets
    taken = c_input(encoding)
    usual = Way(False, taken.type, taken.entries, output_entries(targets, exact=False))
    exact = Way(True, "float", input_entries(encoding, exact=True), output_entries(targets, exact=True))
    has_origins = any(entry.origin for entry in [*exact.inputs, *exact.outputs])
    return [usual, exact] if has_origins or taken.is_rounded else [usual]
