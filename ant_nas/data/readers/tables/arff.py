"""Weka's ARFF files: a list of attributes, and then values parted by commas."""

import re
from dataclasses import replace

import pandas as pd

from ant_nas.common.errors import InputError
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.tables.delimited import read_body, top_lines
from ant_nas.data.readers.tables.dialects import Dialect
from ant_nas.data.readers.tables.headers import Header
from ant_nas.data.readers.tables.sheets import Sheet
from ant_nas.data.readers.tables.text_files import TextFile

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(.*)""", re.IGNORECASE)


def read_arff(file: TextFile, options: ReadOptions) -> Sheet:
    kinds = {}
    n_lines = 0
    for line in file.lines:
        n_lines += 1
        if line.strip().lower() == "@data":
            break
        if attribute := _ATTRIBUTE.match(line):
            kinds[attribute[1] or attribute[2] or attribute[3]] = attribute[4]
    top = top_lines(file)
    values = "".join(line for line in top if not line.startswith("%"))
    if not kinds or not top or re.search(r"^\s*\{", values, re.MULTILINE):
        raise InputError(
            f"{file.path} is not dense ARFF, with @attribute lines and then @data. Save it as CSV."
        )
    quote = '"' if re.search(r'(^|,)\s*"', values, re.MULTILINE) else "'"
    nominal = [name for name, kind in kinds.items() if kind.startswith("{")]
    sheet = read_body(
        file,
        ["\n"] * n_lines + top,
        Dialect(",", quote, escape="\\"),
        Header(list(kinds), n_lines + 1),
        replace(options, text_columns=[*options.text_columns, *nominal]),
    )
    positions = [position for position, name in enumerate(kinds) if name in nominal]

    def typed(piece: pd.DataFrame) -> pd.DataFrame:
        for position in positions:
            cells = piece[position].str.strip()
            piece[position] = cells.mask(cells == "?", "").astype("category")
        return piece

    return replace(sheet, pieces=map(typed, sheet.pieces), marks={"point"})
