import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import ant_nas
from tests.support import zoo
from tests.support.data import blobs_frame, problem_of
from tests.support.runtimes import in_openvino
from tests.support.trees import random_model

TRACED = ("edges", "exits", "edges+chain")


def answers(path, feed):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    (whole,) = session.run(None, feed)
    (first,) = session.run(None, {name: values[:1] for name, values in feed.items()})
    np.testing.assert_allclose(first, whole[:1], rtol=1e-4, atol=1e-5)
    return whole


def column_feed(card, columns):
    kinds = {"string": object, "float32": np.float32}
    inputs = json.loads(card.read_text())["input"]["inputs"]
    return {each["name"]: columns[each["column"]].to_numpy(kinds[each["dtype"]]) for each in inputs}


@pytest.mark.parametrize(
    ("names", "kind", "precision"),
    [(*case, "float32") for case in zoo.CASES if case[0] != "edges+chain"]
    + [(*case, "int8") for case in zoo.CASES if case[0] not in TRACED],
)
def test_onnx_agrees_with_torch_on_pixels_and_on_raw_columns(tmp_path, names, kind, precision):
    model = zoo.zoo_model(names, kind, precision)
    data = zoo.inputs_for(kind)
    path = tmp_path / "model.onnx"
    if kind == "images":
        model.export(path)
        feed = {"input": data.transpose(0, 3, 1, 2).astype(np.float32)}
    else:
        feed = column_feed(model.export(path, input="columns"), zoo.raw_columns(data))
    zoo.assert_agrees(answers(path, feed), model, data)
    assert (onnx.load(path).producer_name == "pytorch") == (names in TRACED)


@pytest.mark.parametrize(
    ("names", "kind", "precision"),
    [
        ("chain", "classes", "int8"),
        ("stumps+mlps+pack", "classes", "float32"),
        ("pack", "quantities", "float32"),
        ("trunk", "images", "float32"),
        ("edges", "classes", "float32"),
    ],
)
def test_standard_operators_run_in_openvino_and_in_onnxruntime(tmp_path, names, kind, precision):
    model, data, path = zoo.zoo_model(names, kind, precision), zoo.inputs_for(kind), tmp_path / "model.onnx"
    model.export(path, standard_ops=True)
    (opset,) = onnx.load(path).opset_import
    assert (opset.domain, opset.version) == ("", 20 if names in TRACED else 18)
    encoded = model._preprocessing.inputs.encode(model._preprocessing.read(data))
    feed = {"input": np.ascontiguousarray(np.moveaxis(encoded, -1, 1), np.float32)}
    zoo.assert_agrees(in_openvino(path, feed), model, data)
    zoo.assert_agrees(answers(path, feed), model, data)


@pytest.mark.parametrize("inference", ["single", "multi"])
def test_a_pack_in_int8_is_traced_too(tmp_path, inference):
    model = zoo.zoo_model("pack", "classes", "int8")
    model.export(tmp_path / "model.pt2", inference=inference)
    features = model._preprocessing.inputs.encode(model._preprocessing.read(zoo.new_rows()))
    outputs = torch.export.load(tmp_path / "model.pt2").module()(torch.from_numpy(features))
    np.testing.assert_allclose(outputs, model.predict_proba(zoo.new_rows(), inference=inference), atol=1e-5)


def test_the_graph_does_not_grow_with_the_leaves(tmp_path, monkeypatch):
    sizes = []
    for levels in (1, 6):
        monkeypatch.setitem(zoo.TABLE_TREES, "pack", zoo.balanced(levels, "linear", "linear", [zoo.DENSE]))
        zoo.zoo_model("pack", "classes").export(tmp_path / "model.onnx")
        sizes.append(len(onnx.load(tmp_path / "model.onnx").graph.node))
    assert sizes[0] == sizes[1]


def test_a_column_may_have_a_name_that_the_graph_uses(tmp_path):
    frame = blobs_frame().set_axis(["input", "input_", "probabilities", "kind"], axis=1)
    model = random_model(problem_of(frame, "kind"), depth=1)
    feed = column_feed(model.export(tmp_path / "model.onnx", input="columns"), frame)
    assert list(feed) == ["input__", "input_", "probabilities_"]
    zoo.assert_agrees(answers(tmp_path / "model.onnx", feed), model, frame)


def test_columns_are_for_a_table_in_onnx(tmp_path):
    with pytest.raises(ant_nas.InputError, match="this model is for images"):
        zoo.zoo_model("trunk", "images").export(tmp_path / "model.onnx", input="columns")
    with pytest.raises(ant_nas.InputError, match="cannot take columns"):
        zoo.zoo_model("chain", "classes").export(tmp_path / "model.pt2", input="columns")
