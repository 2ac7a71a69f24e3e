"""What an export says of itself: how to feed and read a graph, and which model it came from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ant_nas.common.files import json_object_in
from ant_nas.data.encoding import Encoding
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.numbers import MISSING
from ant_nas.data.targets import Quantities
from ant_nas.export.contract import input_entries, output_entries
from ant_nas.export.options import ExportOptions
from ant_nas.predictor.scoring.predictions import Thresholds
from ant_nas.predictor.storing.serialization import Member, serialize

FORMAT = 1
DECISION = "class"
"""The name of a second output, each row's class number, which a model with thresholds has."""


def describe(
    preprocessing: Preprocessing, options: ExportOptions, thresholds: Thresholds = None
) -> dict[str, Any]:
    inputs = preprocessing.inputs
    targets = preprocessing.targets
    shape = ["batch", *inputs.graph_front_end().in_shape]
    feed = {"name": "input", "dtype": "float32", "shape": shape, "kind": inputs.kind, **inputs.describe()}
    feed |= _input_contract(inputs, options)
    answer: dict[str, Any]
    if isinstance(targets, Quantities):
        answer = {"name": "means", "shape": ["batch", len(targets.columns)], "targets": targets.columns}
    else:
        answer = {"name": "probabilities", "shape": ["batch", len(targets.labels)], "labels": targets.labels}
        if thresholds:
            answer |= {"thresholds": thresholds, "decision": DECISION}
    answer["contract"] = [entry.as_json() for entry in output_entries(targets, exact=options.exact)]
    return {
        "format": FORMAT,
        "task": targets.task,
        "inference": options.inference,
        "input": feed,
        "output": answer,
    }


def _input_contract(encoding: Encoding, options: ExportOptions) -> dict[str, Any]:
    entries = input_entries(encoding, exact=options.exact)
    if not isinstance(encoding, TableEncoding):
        return {"contract": [entry.as_json() for entry in entries]}
    # The graph takes features, so a column's place is that of its first.
    placed = zip(entries, encoding.column_slices().values(), strict=True)
    contract = [replace(entry, place=features.start).as_json() for entry, features in placed]
    return {"contract": contract, "missing": sorted(MISSING)}


def is_description(path: Path) -> bool:
    return json_object_in(path).keys() >= {"format", "task", "inference", "input", "output"}


def provenance(members: Sequence[Member], preprocessing: Preprocessing) -> dict[str, Any]:
    """Say what model a deployed file was made from. docs/export.md explains each key."""
    manifest, _ = serialize(members, preprocessing)
    first = manifest.trees[0]
    # The trees of an ensemble that was never scored as one each have their own scores.
    are_one = all(tree.validation == first.validation for tree in manifest.trees)
    split = preprocessing.split
    return {
        "sha256": manifest.sha256,
        "precision": first.precision,
        "validation": first.validation if are_one else None,
        "test": first.test and first.test.model_dump(),
        "refitted": any(member.before_refit for member in members),
        "scored_before_refit": manifest.has_seen_all,
        "split": split and split.model_dump(mode="json"),
    }
