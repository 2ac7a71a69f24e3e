"""Choosing an export's format by its file's name, and writing it."""

import copy
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import torch

from ant_nas.common.errors import InputError, listing, suggest
from ant_nas.common.files import refuse_to_replace, replacing, write_file, write_json
from ant_nas.common.lazy import require
from ant_nas.data.encoding import Encoding
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.export.c.arduino import write_library
from ant_nas.export.c.writer import write_c
from ant_nas.export.contract import input_entries, output_entries
from ant_nas.export.description import describe, is_description, provenance
from ant_nas.export.ends import front_end_of
from ant_nas.export.options import ExportOptions, InputForm
from ant_nas.export.tracing import quiet_torch, trace
from ant_nas.model.quantisation import PRECISIONS, Precision
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import thresholds_of
from ant_nas.predictor.storing.serialization import Member

log = logging.getLogger(__name__)

_IN_C = {".c": write_c, ".zip": write_library}


def export(
    members: Sequence[Member], preprocessing: Preprocessing, path: Path, options: ExportOptions
) -> Path:
    """Write the model, and beside it the file that says how to feed and read it. Return that file.

    The user named `path`, so it is replaced. The file beside it is replaced only if an export wrote it.
    """
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".pt2", *_IN_C):
        raise InputError(
            f"{path}: the name must end in .onnx for ONNX, in .c for C, in .zip for an Arduino library, or "
            "in .pt2 for torch.export."
        )
    _check_input_form(options.input, suffix, preprocessing)
    if options.standard_ops and suffix != ".onnx":
        raise InputError(f"--standard-ops is for ONNX, so leave it out for a {suffix} file.")
    trees = [_at_precision(member.tree, options.precision) for member in members]
    origin = provenance(members, preprocessing)
    if suffix in _IN_C:
        if options.inference == "multi" and any(tree.depth for tree in trees):
            raise InputError("A C file follows a single path. For --inference multi, export to ONNX.")
        card = _IN_C[suffix](trees, preprocessing, path, origin)
        remedy = f"Call the function in {path.stem}.h that ends in _predict_exact"
    else:
        card = _write_graph(trees, preprocessing, path, options, origin)
        remedy = "Export with --exact"
    if not options.exact:
        _announce_rounding(preprocessing, remedy)
    if suffix in _IN_C or options.input == "columns":
        _announce_older_timestamps(preprocessing.inputs)
    return card


def _write_graph(
    trees: Sequence[Tree],
    preprocessing: Preprocessing,
    path: Path,
    options: ExportOptions,
    origin: dict[str, Any],
) -> Path:
    description_path = path.with_name(f"{path.name}.json")
    refuse_to_replace(description_path, "export under another name", is_own=is_description)
    description = describe(preprocessing, options, thresholds_of(trees)) | {"model": origin}
    if path.suffix.lower() == ".onnx":
        require("onnx", extra="onnx", purpose="Exporting to ONNX")
        from ant_nas.export.onnx.writer import onnx_bytes

        write_file(path, onnx_bytes(trees, preprocessing, options, description))
    else:
        front_end = front_end_of(preprocessing.inputs, exact=options.exact)
        program = trace(trees, front_end, preprocessing.targets, options, thresholds_of(trees))
        with quiet_torch(), replacing(path) as draft, draft.open("wb") as file:
            torch.export.save(program, file)
    write_json(description_path, description)
    return description_path


def _announce_rounding(preprocessing: Preprocessing, remedy: str) -> None:
    entries = input_entries(preprocessing.inputs, exact=True) + output_entries(
        preprocessing.targets, exact=True
    )
    if names := [repr(entry.name) for entry in entries if entry.origin]:
        log.warning(
            f"A float32 cannot hold {listing(names, 20)} as finely as the model does, so the answers "
            f"may differ from Python's. {remedy}, which counts from a stated origin."
        )


def _announce_older_timestamps(encoding: Encoding) -> None:
    """Before format 3, a model took the time of day from all the digits of a timestamp, and had no origin."""
    columns = encoding.columns if isinstance(encoding, TableEncoding) else ()
    if names := [repr(c.name) for c in columns if c.kind == "date" and "day" in c.cycles and not c.rounded]:
        log.warning(
            f"A float32 holds {listing(names, 20)} only to about 3 minutes, so the answers may differ from "
            "Python's. A model from a new search would give the same in both."
        )


def _check_input_form(form: InputForm | None, suffix: str, preprocessing: Preprocessing) -> None:
    if form not in (None, *get_args(InputForm)):
        raise InputError(f"There is no input {form!r}. {suggest(form, get_args(InputForm))}")
    if form == "columns" and not isinstance(preprocessing.inputs, TableEncoding):
        raise InputError(f"--input columns is for tables, and this model is for {preprocessing.inputs.noun}.")
    if (form, suffix) in [("features", ".c"), ("features", ".zip"), ("columns", ".pt2")]:
        raise InputError(f"A {suffix} file cannot take {form}. Leave --input out, or export to ONNX.")


def _at_precision(tree: Tree, precision: Precision | None) -> Tree:
    if precision in (None, tree.root.precision):
        return tree
    if precision not in PRECISIONS:
        raise InputError(f"There is no precision {precision!r}. {suggest(precision, PRECISIONS)}")
    tree = copy.deepcopy(tree)
    tree.root.set_precision(precision)
    return tree
