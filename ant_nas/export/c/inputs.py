"""How a C file takes each kind of input, and turns it into what the front end reads."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ant_nas.data.encoding import Encoding
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.kinds import entry_for
from ant_nas.data.tables.columns import CategoryColumn, Column, NumberColumn
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.numbers import MISSING, canonical

Arrays = dict[str, np.ndarray]

_ROOM_FOR_ZEROS = 24
"""A category such as 12 may be given as +12.000000."""


@dataclass(frozen=True)
class CInput:
    template: str
    """It has the macros `declarations` and `usage` for the header, and `encode` for the C file."""
    type: str
    length: int
    context: dict[str, Any]
    arrays: Arrays = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)


def c_input(encoding: Encoding) -> CInput:
    return entry_for(encoding, _INPUTS, "C export")(encoding)


def _of_images(encoding: ImageEncoding) -> CInput:
    """Pixels are bytes. They keep the training range if it could be one of bytes, as the digits' 0 to 16."""
    context = {"shape": encoding.shape, "black": 0.0, "step": 1.0, "white": int(encoding.white)}
    if encoding.black < 0 or encoding.white not in range(15, 256):
        step = (encoding.white - encoding.black) / 255 or 1.0
        context |= {"black": encoding.black, "step": step, "white": 255}
    return CInput("image.jinja", "uint8_t", math.prod(encoding.shape), context)


def _of_table(encoding: TableEncoding) -> CInput:
    columns = encoding.columns
    categorical = [column for column in columns if isinstance(column, CategoryColumn)]
    texts = [*MISSING, *(text for column in categorical for text in folded_categories(column))]
    context = {"runs": _runs(columns), "text_room": max(map(len, texts)) + _ROOM_FOR_ZEROS}
    arrays = _category_arrays(columns)
    numbers = [column for column in columns if isinstance(column, NumberColumn)]
    if sentinels := [sentinel for column in numbers for sentinel in column.sentinels]:
        arrays["sentinels"] = np.array(sentinels, np.float32)
    names = {"columns": [column.name for column in columns]}
    return CInput("table.jinja", "float", len(columns), context, arrays, names)


_INPUTS: dict[str, Callable[[Any], CInput]] = {"images": _of_images, "table": _of_table}


@dataclass(frozen=True)
class _Run:
    """A column or, if they are plain numbers, several in a row."""

    column: Column
    first_input: int
    first_feature: int
    first_sentinel: int
    length: int = 1


def _runs(columns: Sequence[Column]) -> list[_Run]:
    runs: list[_Run] = []
    feature = 0
    sentinel = 0
    for n, column in enumerate(columns):
        if runs and _is_plain(column) and _is_plain(runs[-1].column):
            runs[-1] = replace(runs[-1], length=runs[-1].length + 1)
        else:
            runs.append(_Run(column, n, feature, sentinel))
        feature += len(column.features)
        sentinel += len(column.sentinels) if isinstance(column, NumberColumn) else 0
    return runs


def _is_plain(column: Column) -> bool:
    return isinstance(column, NumberColumn) and not column.flag_missing and not column.sentinels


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
