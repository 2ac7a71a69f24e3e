"""The JSON file beside an exported graph, which says how to feed and read it."""

from pathlib import Path
from typing import Any

from ant_nas.common.files import json_object_in
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.targets import Quantities
from ant_nas.model.mixture import Inference
from ant_nas.predictor.predictions import Thresholds

FORMAT = 1
DECISION = "class"
"""The name of a second output, each row's class number, which a model with thresholds has."""


def describe(
    preprocessing: Preprocessing, inference: Inference, thresholds: Thresholds = None
) -> dict[str, Any]:
    inputs = preprocessing.inputs
    targets = preprocessing.targets
    shape = ["batch", *inputs.front_end().in_shape]
    feed = {"name": "input", "dtype": "float32", "shape": shape, "kind": inputs.kind, **inputs.describe()}
    answer: dict[str, Any]
    if isinstance(targets, Quantities):
        answer = {"name": "means", "shape": ["batch", len(targets.columns)], "targets": targets.columns}
    else:
        answer = {"name": "probabilities", "shape": ["batch", len(targets.labels)], "labels": targets.labels}
        if thresholds:
            answer |= {"thresholds": thresholds, "decision": DECISION}
    return {"format": FORMAT, "task": targets.task, "inference": inference, "input": feed, "output": answer}


def is_description(path: Path) -> bool:
    return json_object_in(path).keys() >= {"format", "task", "inference", "input", "output"}
