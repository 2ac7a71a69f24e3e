"""Choosing an export's format by its file's name, and writing it."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import torch

from ant_nas.common.errors import InputError, suggest
from ant_nas.common.files import refuse_to_replace, replacing, write_file, write_json
from ant_nas.common.lazy import require
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.export.c.writer import write_c
from ant_nas.export.description import describe, is_description
from ant_nas.export.tracing import as_onnx, quiet_torch, trace
from ant_nas.model.mixture import Inference
from ant_nas.model.quantisation import PRECISIONS, Precision
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import thresholds_of

InputForm = Literal["features", "columns"]


def export(
    trees: Sequence[Tree],
    preprocessing: Preprocessing,
    path: Path,
    *,
    inference: Inference,
    precision: Precision | None,
    input_form: InputForm | None,
) -> Path:
    """Write the model, and beside it the file that says how to feed and read it. Return that file."""
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".c", ".pt2"):
        raise InputError(
            f"{path}: the name must end in .onnx for ONNX, in .c for C, or in .pt2 for torch.export."
        )
    _check_input_form(input_form, suffix, preprocessing)
    trees = [_at_precision(tree, precision) for tree in trees]
    if suffix == ".c":
        if inference == "multi" and any(tree.depth for tree in trees):
            raise InputError("A C file follows a single path. For --inference multi, export to ONNX.")
        return write_c(trees, preprocessing, path)
    description_path = path.with_name(f"{path.name}.json")
    refuse_to_replace(description_path, "export under another name", is_own=is_description)
    description = describe(preprocessing, inference, thresholds_of(trees))
    if suffix == ".onnx":
        write_file(path, _onnx(trees, preprocessing, inference, input_form, description))
    else:
        program = trace(trees, preprocessing, inference, thresholds_of(trees))
        with quiet_torch(), replacing(path) as draft, draft.open("wb") as file:
            torch.export.save(program, file)
    write_json(description_path, description)
    return description_path


def _check_input_form(form: InputForm | None, suffix: str, preprocessing: Preprocessing) -> None:
    if form not in (None, *get_args(InputForm)):
        raise InputError(f"There is no input {form!r}. {suggest(form, get_args(InputForm))}")
    if form == "columns" and not isinstance(preprocessing.inputs, TableEncoding):
        raise InputError(f"--input columns is for tables, and this model is for {preprocessing.inputs.noun}.")
    if (form, suffix) in [("features", ".c"), ("columns", ".pt2")]:
        raise InputError(f"A {suffix} file cannot take {form}. Leave --input out, or export to ONNX.")


def _at_precision(tree: Tree, precision: Precision | None) -> Tree:
    if precision in (None, tree.root.precision):
        return tree
    if precision not in PRECISIONS:
        raise InputError(f"There is no precision {precision!r}. {suggest(precision, PRECISIONS)}")
    tree = copy.deepcopy(tree)
    tree.root.set_precision(precision)
    return tree


def _onnx(
    trees: Sequence[Tree],
    preprocessing: Preprocessing,
    inference: Inference,
    input_form: InputForm | None,
    description: dict[str, Any],
) -> bytes:
    """With raw columns for inputs, `description` is changed to say so."""
    require("onnx", extra="onnx", purpose="Exporting to ONNX")
    from ant_nas.export.onnx.columns import take_columns
    from ant_nas.export.onnx.decision import add_decision
    from ant_nas.export.onnx.stacked import can_stack, stacked_model

    if all(can_stack(tree) and (inference == "single" or not tree.depth) for tree in trees):
        model = stacked_model(trees, preprocessing, description)
    else:
        require("onnxscript", extra="onnx", purpose="Exporting to ONNX")
        model = as_onnx(trace(trees, preprocessing, inference), description)
    if thresholds := thresholds_of(trees):
        add_decision(model, thresholds)
    if input_form == "columns":
        assert isinstance(preprocessing.inputs, TableEncoding)
        feeds = take_columns(model, preprocessing.inputs.columns)
        description["input"] = {"kind": "columns", "inputs": feeds}
    return model.SerializeToString()
