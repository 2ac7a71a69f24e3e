"""Putting a table's encoding in front of a graph, which then takes each column as the user has it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from ant_nas.data.tables.columns import CategoryColumn, DateColumn, NumberColumn, TimeColumn
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.numbers import MISSING
from ant_nas.export.contract import input_entries
from ant_nas.export.ends import Cycles, in_two_floats
from ant_nas.export.onnx.builder import ML, OPSETS, Builder, Value
from ant_nas.export.options import ExportOptions

_TYPES = {"float32": TensorProto.FLOAT, "string": TensorProto.STRING}


def take_columns(model: ModelProto, encoding: TableEncoding, options: ExportOptions) -> dict[str, Any]:
    """Replace the model's input by one for each column, and return what the JSON file says of those."""
    graph = model.graph
    (features,) = graph.input
    op = Builder("columns", standard_ops=options.standard_ops)
    entries = [
        replace(entry, dtype="string") if entry.type == "category" and not op.standard_ops else entry
        for entry in input_entries(encoding, exact=options.exact)
    ]
    names = _input_names([entry.name for entry in entries], set(_values_in(graph)))
    blocks = []
    for column, name, own in zip(encoding.columns, names, encoding.column_slices().values(), strict=True):
        cells = op("Unsqueeze", name, [1])
        if isinstance(column, CategoryColumn):
            blocks.append(_of_categories(op, column, cells))
        else:
            blocks += _of_numbers(op, column, cells, encoding.center[own.start], exact=options.exact)
    op("Concat", *blocks, axis=1)
    op.name_last(features.name)

    named = list(zip(names, entries, strict=True))
    inputs = [helper.make_tensor_value_info(name, _TYPES[entry.dtype], ["batch"]) for name, entry in named]
    for field, content in [("input", inputs), ("node", [*op.nodes, *graph.node])]:
        graph.ClearField(field)
        getattr(graph, field).extend(content)
    graph.initializer.extend(op.constants)
    if not op.standard_ops and all(opset.domain != ML for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(ML, OPSETS[ML]))
    return {
        "kind": "columns",
        "inputs": [{"name": name, "column": entry.name, "dtype": entry.dtype} for name, entry in named],
        "contract": [entry.as_json() for entry in entries],
        "missing": sorted(MISSING),
    }


def _input_names(columns: list[str], used: set[Value]) -> list[str]:
    names = []
    taken = used | set(columns)
    for column in columns:
        name = column
        while column in used and name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return names


def _of_categories(op: Builder, column: CategoryColumn, cells: Value) -> Value:
    """The cells are strings or, since no standard operator looks those up, codes as in C."""
    numbers = range(len(column.categories))
    missing = column.code("")
    if op.standard_ops:
        found = cells if missing is None else op("Where", op("IsNaN", cells), float(missing), cells)
        return op("Cast", op("Equal", found, np.array(numbers, np.float32)), to=TensorProto.FLOAT)
    codes = column.codes_by_spelling()
    if missing is not None:
        codes |= {case(word): missing for word in sorted(MISSING) for case in (str, str.upper, str.title)}
        codes |= {"NaN": missing, "NaT": missing}
    # Whole numbers are written as 12.0 once their column has a gap, and files may have ", " between cells.
    codes |= {f"{text}.0": code for text, code in codes.items() if column.code(f"{text}.0") == code}
    codes |= {f" {text}": code for text, code in codes.items()}
    found = op(
        "LabelEncoder",
        cells,
        domain=ML,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1,
    )
    return op("Cast", op("Equal", found, list(numbers)), to=TensorProto.FLOAT)


def _of_numbers(
    op: Builder, column: NumberColumn | DateColumn | TimeColumn, cells: Value, center: float, *, exact: bool
) -> list[Value]:
    is_unusable = op("IsInf", cells)
    for sentinel in column.sentinels if isinstance(column, NumberColumn) else ():
        is_unusable = op(
            "Or", is_unusable, op("Equal", cells, sentinel - column.origin if exact else sentinel)
        )
    values = op("Where", is_unusable, np.nan, cells)
    for part in () if exact else filter(None, in_two_floats(column.origin)):
        values = op("Sub", values, part)
    if isinstance(column, NumberColumn):
        flags = [op("Cast", op("IsNaN", values), to=TensorProto.FLOAT)] if column.flag_missing else []
        return [values, *flags]
    return [values, _waves(op, Cycles.of(column, center), values)] if column.periods else [values]


def _waves(op: Builder, cycles: Cycles, values: Value) -> Value:
    """A cosine is a sine that is a quarter turn ahead, so one operator gives all the waves."""
    rates = np.diag(cycles.rates).repeat(2, axis=1).astype(np.float32)
    phases = np.add.outer(cycles.phases, [0, math.pi / 2]).ravel().astype(np.float32)
    within = op("Mod", op("Sub", values, cycles.anchor), np.array(cycles.periods, np.float32), fmod=1)
    return op("Sin", op("Gemm", within, rates, phases))


def _values_in(graph: GraphProto) -> Iterator[Value]:
    yield from (value.name for value in [*graph.input, *graph.initializer])
    for node in graph.node:
        yield from node.output
        for attribute in node.attribute:
            yield from _values_in(attribute.g)
