from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import average_precision_score, precision_score, recall_score

from ant_nas.predictor.explaining.trace import Trace
from ant_nas.report.tree.canvas import Box, Label, Line
from ant_nas.report.tree.picture import draw
from ant_nas.report.tree.profile import Profile
from tests.support.data import blobs_frame, problem_of, stripes
from tests.support.trees import random_model

MARKUP = ["<script>alert(1)</script>", "a&b\x07", "]]>$x_$"]


@pytest.mark.parametrize(("seed", "depth", "fullness"), [(0, 5, 1), (1, 6, 0.7), (2, 6, 0.7), (3, 1, 1)])
def test_cards_never_overlap_and_text_stays_on_the_canvas(seed, depth, fullness):
    problem = problem_of(blobs_frame().rename(columns={"a": "long " * 30}), "kind")
    member = random_model(problem, seed, depth=depth, fullness=fullness)._members[0]
    canvas = draw(
        member,
        problem.data.preprocessing,
        Profile.of(member.tree, problem.data.preprocessing, problem.data.train),
    )
    cards = [shape for shape in canvas.shapes if isinstance(shape, Box) and shape.outline]
    assert len(cards) == 2 * len(member.shares) - 1
    for a, b in combinations(cards, 2):
        assert abs(a.x - b.x) > a.width or a.y + a.height <= b.y or b.y + b.height <= a.y
    for line in (shape for shape in canvas.shapes if isinstance(shape, Line) and len(shape.points) == 3):
        (x, top), (_, bottom) = sorted(line.points[:2])
        crossed = [c for c in cards if c.x <= x <= c.x + c.width and top < c.y + c.height and c.y < bottom]
        assert crossed == []
    assert max(card.y + card.height for card in cards) < canvas.height
    for label in (shape for shape in canvas.shapes if isinstance(shape, Label) and shape.anchor == "start"):
        assert label.x + label.width < canvas.width


def test_a_profile_counts_what_the_model_does():
    problem, frame = problem_of(blobs_frame(), "kind"), blobs_frame(90, seed=1)
    model, preprocessing = random_model(problem, 2), problem.data.preprocessing
    profile, why = (
        Profile.of(model.trees[0], preprocessing, preprocessing.labelled(preprocessing.read(frame))),
        model.explain(frame),
    )
    for path, node in profile.nodes.items():
        here = why.inputs.leaf.str.startswith(path)
        assert list(node.mix) == [(frame.kind[here] == label).sum() for label in model.labels]
        assert sum(node.turns[10:]) == why.inputs.leaf.str.startswith(path + "L").sum()
        if node.error is not None:
            assert node.error == pytest.approx((why.inputs.verdict[here] != "correct").mean())
    unlikely = why.leaves.loc[why.leaves.groupby("row").reach.idxmin()]
    assert profile.least_likely_error == pytest.approx(np.mean(unlikely.prediction.to_numpy() != frame.kind))


def profile_of(model, data):
    preprocessing = model._preprocessing
    return Profile.of(model.trees[0], preprocessing, preprocessing.labelled(preprocessing.read(data)))


def test_a_leafs_range_is_that_of_its_predictions_and_residuals_are_in_the_targets_units():
    frame = blobs_frame().assign(price=lambda frame: 1_000 * np.exp(frame.a))
    model = random_model(problem_of(frame, "price", **{"data.compress_skew": True}), 2)
    assert model._preprocessing.is_compressed
    profile = profile_of(model, frame)
    predictions = pd.Series(model.predict(frame))
    for path, own in predictions.groupby(model.explain(frame).inputs.leaf):
        assert profile.nodes[path].predictions == pytest.approx((own.min(), own.max()), rel=1e-4)
    assert profile.residuals.predicted == pytest.approx(list(predictions), rel=1e-4, abs=0.1)
    assert profile.residuals.actual == pytest.approx(list(frame.price), rel=1e-4, abs=0.1)
    assert profile.nodes[""].error == pytest.approx(model.evaluate(frame)["single"]["mse"], rel=1e-4)


def test_curves_and_explanations_follow_the_models_own_threshold():
    frame = blobs_frame(100).replace("bee", "wasp")
    model = random_model(problem_of(frame, "kind"), 2)
    likeliest = model.predict(frame)
    threshold = float(np.quantile(model.predict_proba(frame)[:, 0], 0.155))
    model.trees[0].likelihood.thresholds = threshold, 1 - threshold
    told = model.explain(frame).inputs
    assert list(told.prediction) == list(model.predict(frame)) != list(likeliest)
    assert list(told.probability) == pytest.approx(
        model.predict_proba(frame)[told.index, 1 * (told.prediction == "wasp")]
    )
    curves = profile_of(model, frame).curves
    (curve,) = curves.classes
    is_ant, says_ant, scores = (
        frame.kind == "ant",
        model.predict(frame) == "ant",
        model.predict_proba(frame)[:, 0],
    )
    assert (curve.label, curve.n_rows) == ("ant", is_ant.sum())
    assert curve.recall == pytest.approx(recall_score(is_ant, says_ant))
    assert (curve.precision or 0) == pytest.approx(precision_score(is_ant, says_ant, zero_division=0))
    area = np.diff([0, *curve.recalls]) @ curve.precisions
    assert area == pytest.approx(average_precision_score(is_ant, scores), abs=1e-3)
    assert curves.calibration.observed == pytest.approx(
        is_ant.to_numpy()[scores.argsort()].reshape(5, 20).mean(1)
    )
    assert np.mean(curves.calibration.predicted) == pytest.approx(scores.mean(), abs=1e-6)


def test_errors_and_curves_count_rows_by_their_weights():
    frame = blobs_frame().assign(weight=lambda frame: 1 + 9 * (frame.a > 0))
    model = random_model(problem_of(frame, "kind", **{"data.weight": "weight"}), 2)
    profile = profile_of(model, frame)
    assert profile.nodes[""].error == pytest.approx(model.evaluate(frame)["single"]["error"])
    assert profile.nodes[""].error != pytest.approx((model.predict(frame) != frame.kind).mean())
    recalls = recall_score(frame.kind, model.predict(frame), average=None, sample_weight=frame.weight)
    assert [each.recall for each in profile.curves.classes] == pytest.approx(sorted(recalls))


def test_images_are_traced_to_the_leaves_that_answer_them():
    model = random_model(problem_of(stripes()), 1, fullness=1)
    rows = problem_of(stripes()).data.train
    leaves, _ = model.trees[0].root.route(rows.x(torch.arange(len(rows))))
    assert list(Trace.of(model.trees[0], rows).leaf) == leaves.tolist()
    assert len(leaves.unique()) > 2


def test_svg_and_png_and_notebooks(tmp_path):
    x, y = stripes()
    data = x, np.array(MARKUP)[y + (np.arange(len(y)) % 3 == 0)]
    model = random_model(problem_of(data))
    model.draw(tmp_path / "tree.svg", data=data)
    model.draw(tmp_path / "tree.png", data=data)
    svg = ElementTree.parse(tmp_path / "tree.svg").getroot()
    assert {element.tag.split("}")[1] for element in svg.iter()} == {
        "svg",
        "rect",
        "text",
        "title",
        "polyline",
        "image",
    }
    assert MARKUP[0] in list(svg.itertext())
    with Image.open(tmp_path / "tree.png") as png:
        assert png.width == 2 * int(svg.get("width"))
        assert len(png.getcolors(2**24)) > 100
    assert "root" in list(ElementTree.fromstring(model._repr_svg_()).itertext())


def test_the_charts_of_a_search_tell_trials_from_final_refinements(table_run):
    page = (table_run.out / "report.html").read_text().partition('<section id="search">')[2]
    assert (page.count(">trial</text>"), page.count(">final refinement</text>")) == (2, 2)
