"""Putting a table's encoding in front of a graph, which then takes each column as the user has it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from ant_nas.data.tables.columns import CategoryColumn, Column, NumberColumn
from ant_nas.data.tables.numbers import MISSING
from ant_nas.export.onnx.builder import ML, OPSETS, Builder, Value


def take_columns(model: ModelProto, columns: Sequence[Column]) -> list[dict[str, Any]]:
    """Replace the model's input by one for each column, and describe those."""
    graph = model.graph
    (features,) = graph.input
    op = Builder("columns")
    used = set(_values_in(graph))
    names = {column.name for column in columns}
    inputs = []
    feeds = []
    blocks = []
    for column in columns:
        name = column.name
        while name in used or (name != column.name and name in names):
            name += "_"
        used.add(name)
        is_text = isinstance(column, CategoryColumn)
        inputs.append(
            helper.make_tensor_value_info(
                name, TensorProto.STRING if is_text else TensorProto.FLOAT, ["batch"]
            )
        )
        feeds.append({"name": name, "column": column.name, "dtype": "string" if is_text else "float32"})
        blocks += _features(op, column, op("Unsqueeze", name, [1]))
    op("Concat", *blocks, axis=1)
    op.name_last(features.name)
    for field, content in [("input", inputs), ("node", [*op.nodes, *graph.node])]:
        graph.ClearField(field)
        getattr(graph, field).extend(content)
    graph.initializer.extend(op.constants)
    if all(opset.domain != ML for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid(ML, OPSETS[ML]))
    return feeds


def _features(op: Builder, column: Column, cells: Value) -> list[Value]:
    if isinstance(column, CategoryColumn):
        codes = column.codes_by_spelling()
        if (missing := column.code("")) is not None:
            codes |= {case(word): missing for word in sorted(MISSING) for case in (str, str.upper, str.title)}
            codes |= {"NaN": missing, "NaT": missing}
        codes |= {f" {text}": code for text, code in codes.items()}  # as in a file with ", " between cells
        found = op(
            "LabelEncoder",
            cells,
            domain=ML,
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=-1,
        )
        return [op("Cast", op("Equal", found, list(range(len(column.categories)))), to=TensorProto.FLOAT)]
    is_unusable = op("IsInf", cells)
    for sentinel in column.sentinels if isinstance(column, NumberColumn) else ():
        is_unusable = op("Or", is_unusable, op("Equal", cells, sentinel))
    values = op("Where", is_unusable, np.nan, cells)
    if isinstance(column, NumberColumn):
        return (
            [values, op("Cast", op("IsNaN", values), to=TensorProto.FLOAT)]
            if column.flag_missing
            else [values]
        )
    angles = [
        op("Mul", op("Mod", values, float(period), fmod=1), math.tau / period) for period in column.periods
    ]
    return [values, *(op(function, angle) for angle in angles for function in ("Sin", "Cos"))]


def _values_in(graph: GraphProto) -> Iterator[Value]:
    yield from (value.name for value in [*graph.input, *graph.initializer])
    for node in graph.node:
        yield from node.output
        for attribute in node.attribute:
            yield from _values_in(attribute.g)
