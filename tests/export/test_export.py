import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import ant_nas
from tests.support.data import QUICK, blobs_frame, problem_of, stripes
from tests.support.trees import random_model


def gappy_frame():
    frame = blobs_frame()
    frame.loc[::5, "b"] = np.nan
    return frame


def encode(frame, card):
    """A table's features, from nothing but the JSON file and docs/export.md."""
    features = []
    for column in card["input"]["columns"]:
        cells = frame[column["name"]]
        if column["kind"] == "category":
            features += [cells == category for category in column["categories"]]
        else:
            features += [cells, cells.isna()] if column["flag_missing"] else [cells]
    return np.stack(features, axis=1).astype(np.float32)


def case(kind, depth=1):
    """A model, data for it, and a function from the JSON file to that data as the graph takes it.

    Tracing is slow, and slower with each module, so the trees are shallow.
    """
    if kind == "images":
        return (
            random_model(problem_of(stripes()), 1, depth=depth),
            stripes()[0],
            lambda _: stripes()[0].transpose(0, 3, 1, 2).astype(np.float32),
        )
    if kind == "stumps":
        brief = QUICK | {"modules.transformer": None, "growth.fixed": True}
        model = ant_nas.grow(study="soft-tree", data=gappy_frame(), target="kind", set=brief)
        return model, gappy_frame(), lambda card: encode(gappy_frame(), card)
    model = random_model(
        problem_of(gappy_frame(), "kind" if kind == "ensemble" else "a"),
        n_trees=1 + (kind == "ensemble"),
        depth=depth + (kind == "regression"),
    )
    return model, gappy_frame(), lambda card: encode(gappy_frame(), card)


@pytest.mark.parametrize(
    ("suffix", "kind", "inference"),
    [
        ("pt2", "regression", "multi"),
        ("pt2", "ensemble", "single"),
        ("pt2", "images", "multi"),
        ("pt2", "stumps", "single"),
        ("onnx", "regression", "single"),
        ("onnx", "ensemble", "multi"),
        ("onnx", "stumps", "single"),
    ],
)
def test_exports_agree_with_the_model_at_any_batch_size(tmp_path, kind, inference, suffix):
    (model, data, encoded), path = case(kind), tmp_path / f"model.{suffix}"
    card = json.loads(model.export(path, inference=inference).read_text())
    x, expected = (
        encoded(card),
        (model.predict_proba if model.labels else model.predict)(data, inference=inference),
    )
    assert card["output"].get("labels") == model.labels
    graph = onnxruntime.InferenceSession(path) if suffix == "onnx" else torch.export.load(path).module()
    for rows in (slice(0, 1), slice(1, 2), slice(2, 4), slice(None)):
        answer = (
            graph.run([card["output"]["name"]], {"input": x[rows]})[0]
            if suffix == "onnx"
            else graph(torch.tensor(x[rows])).detach()
        )
        np.testing.assert_allclose(answer, expected[rows].reshape(answer.shape), atol=2e-4)


def test_the_single_path_graph_computes_nothing_for_the_branches_not_taken(tmp_path):
    model, _, encoded = case("images", depth=2)
    model.export(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
    session.run(None, {"input": encoded(None)[:1]})
    events = json.loads((tmp_path / session.end_profiling()).read_text())
    macs = 0
    for details in (event["args"] for event in events):
        if details.get("op_name") in ("Conv", "Gemm"):
            x, weight, *_ = (each["float"] for each in details["input_type_shape"])
            assert x[0] == 1, "an operator was called without a row"
            per_output = np.prod(weight[1:]) if details["op_name"] == "Conv" else x[1]
            macs += np.prod(details["output_type_shape"][0]["float"]) * per_output
    assert macs == model.explain(stripes()[0][:1]).inputs.macs[0] < model.costs["macs"]["multi"]


def test_the_program_runs_without_ant_nas(tmp_path):
    model, images, encoded = case("images")
    model.export(tmp_path / "model.pt2")
    torch.save(torch.tensor(encoded(None)), tmp_path / "x.pt")
    (tmp_path / "program.py").write_text(
        "import sys, torch; sys.modules['ant_nas'] = None\n"
        "graph = torch.export.load('model.pt2').module()\n"
        "torch.save(torch.cat([graph(x) for x in torch.load('x.pt').tensor_split([1, 3])]), 'y.pt')"
    )
    subprocess.run([sys.executable, "program.py"], cwd=tmp_path, check=True)
    np.testing.assert_allclose(torch.load(tmp_path / "y.pt").detach(), model.predict_proba(images), atol=2e-4)


def test_an_unknown_ending_or_a_missing_extra_says_what_to_do(tmp_path, monkeypatch):
    model = case("images")[0]
    with pytest.raises(ant_nas.InputError, match=r"must end in \.onnx"):
        model.export(tmp_path / "model.pt")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ant_nas.InputError, match=r"pip install '\.\[onnx\]'"):
        model.export(tmp_path / "model.onnx")
