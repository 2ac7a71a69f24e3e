"""The zoo has lookups in a table of every kind of column. These tables each lack a kind."""

import json

import numpy as np
import pytest
import torch

from ant_nas.api.model import Model
from ant_nas.model.architecture import Architecture
from ant_nas.predictor.scoring.evaluation import leaf_shares
from ant_nas.predictor.signature import Signature
from ant_nas.predictor.storing.serialization import Member
from tests.support import zoo
from tests.support.compilers import SANITIZERS, run_here
from tests.support.data import problem_of
from tests.support.runtimes import in_onnxruntime

CASES = [
    ("periodic", ["soil", "b", "town"], "float32"),
    ("ramps", ["town", "soil"], "int8"),
    ("dense", ["wet", "a"], "float32"),
]


def extended(frame):
    """Add a boolean with gaps, and a category that training never saw missing."""
    n_rows = len(frame)
    return frame.assign(wet=np.resize([0, 1, 1, np.nan, 0], n_rows), soil=np.resize(["clay", "sand"], n_rows))


def new_rows(columns):
    """Return rows with unseen and missing categories, as Python takes them and as the exports do."""
    frame = extended(zoo.new_rows())
    frame.loc[[2, 3], "soil"] = ["peat", ""]
    return frame[columns], zoo.raw_columns(frame).assign(wet=frame.wet, soil=frame.soil)[columns]


def model_of(name, columns, precision):
    data = problem_of(extended(zoo.mixed_frame())[[*columns, "kind"]], "kind").data
    root = zoo.module(name, width=30, lookup=str(data.preprocessing.inputs.feature_layout()))
    torch.manual_seed(0)
    architecture = Architecture(**zoo.balanced(1, "linear", "linear", [root]))
    tree = Signature.of(data.preprocessing).new_tree(architecture).eval().requires_grad_(False)
    for parameter in tree.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    tree.root.set_precision(precision)
    return Model([Member(tree, leaf_shares(tree, data.train))], data.preprocessing)


@pytest.mark.parametrize(("name", "columns", "precision"), CASES)
def test_c_onnx_and_one_row_agree_with_torch(tmp_path, name, columns, precision):
    model = model_of(name, columns, precision)
    frame, raw = new_rows(columns)

    model.export(tmp_path / "model.c")
    zoo.assert_agrees(run_here(tmp_path, raw.to_numpy().tolist(), *SANITIZERS)[1], model, frame)

    card = model.export(tmp_path / "model.onnx", input="columns")
    kinds = {"string": object, "float32": np.float32}
    inputs = json.loads(card.read_text())["input"]["inputs"]
    feed = {each["name"]: raw[each["column"]].to_numpy(kinds[each["dtype"]]) for each in inputs}
    zoo.assert_agrees(in_onnxruntime(tmp_path / "model.onnx", feed), model, frame)

    rows = frame.tail(10)
    zoo.assert_agrees(np.vstack([model.predict_proba(row) for row in rows.to_dict("records")]), model, rows)
