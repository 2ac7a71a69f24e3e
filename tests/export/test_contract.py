"""Programs that know only the header or the JSON file get Python's answers."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
import torch

import ant_nas
from ant_nas.migrations.preprocessing import as_format_2
from ant_nas.model.architecture import Architecture
from ant_nas.predictor.signature import Signature
from ant_nas.predictor.storing.serialization import Member
from tests.support.compilers import call, recent_clang, run_here
from tests.support.data import FIXTURES, problem_of, stripes
from tests.support.runtimes import in_onnxruntime, in_openvino
from tests.support.spellings import random_table
from tests.support.trees import random_model

TARGETS = [["kind"], ["arrival", "count", "yield"], ["price"], ["count"]]


class Case:
    """A model of a CSV file, and its answers for the first rows of that file."""

    def __init__(self, folder, seed, n_rows=40):
        targets = TARGETS[seed % len(TARGETS)]
        cells, values = random_table(seed, targets)
        cells.to_csv(folder / "table.csv", index=False)
        task = "classification" if targets == ["kind"] else "regression"
        self.model = model_of(
            problem_of(folder / "table.csv", targets, **{"data.task": task}).data.preprocessing
        )
        self.values = {name: column[:n_rows] for name, column in values.items()}
        answers = (self.model.predict_proba if self.model.labels else self.model.predict)(
            folder / "table.csv"
        )
        self.expected = answers[:n_rows].reshape(n_rows, -1)

    def assert_agrees(self, outputs, contract):
        """Python answers 0.45 for 45%, so only the origin is undone."""
        found = outputs.astype(float) + [entry["origin"] * entry["scale"] for entry in contract]
        assert np.abs((found - self.expected) / self.expected.std(0)).max() < 2e-3
        assert (found[:, [entry.get("minimum") == 0 for entry in contract]] >= 0).all()


def model_of(preprocessing):
    """Its one leaf is linear, so every feature shows in every answer and no rounding turns a row."""
    torch.manual_seed(0)
    tree = Signature.of(preprocessing).new_tree(Architecture(solver="linear"))
    with torch.no_grad():
        next(tree.root.solver.parameters()).normal_(0, 0.2)
    return ant_nas.Model([Member(tree, [1.0])], preprocessing)


@pytest.fixture(scope="module", params=range(len(TARGETS)))
def case(request, tmp_path_factory):
    return Case(tmp_path_factory.mktemp("case"), request.param)


def contracts_in(header):
    """Return the entries under each title of the header, by their places."""
    sections = re.findall(r"^ \* ([\w ]+):\n((?: \*   \{.*\n)+)", header.read_text(), re.MULTILINE)
    return {
        title: {entry["place"]: entry for entry in map(json.loads, re.findall(r"\{.*", lines))}
        for title, lines in sections
    }


def as_number(value, entry):
    return math.nan if isinstance(value, str) else (value - entry["origin"]) * entry["scale"]


def for_a_graph(value, entry, missing):
    if entry["type"] == "boolean":
        return entry["words"].get(value.lower(), float(value) if value.isdigit() else math.nan)
    if entry["type"] != "category":
        return as_number(value, entry)
    if entry["dtype"] == "string":
        return value
    text = value.strip() if entry["match_case"] else value.strip().casefold()
    if text in missing:
        return math.nan
    return entry["categories"].index(text) if text in entry["categories"] else -1


def column_feed(card, values):
    taken = card["input"]
    return {
        each["name"]: np.array(
            [for_a_graph(value, entry, taken["missing"]) for value in values[entry["name"]]],
            object if entry["dtype"] == "string" else entry["dtype"],
        )
        for each, entry in zip(taken["inputs"], taken["contract"], strict=True)
    }


def feature_matrix(card, values):
    """This follows the table of features in docs/export.md."""
    taken = card["input"]
    features = []
    for column, entry in zip(taken["columns"], taken["contract"], strict=True):
        assert entry["place"] == len(features)
        cells = values[entry["name"]]
        codes = [math.nan if cell in entry.get("missing", ()) else cell for cell in cells]
        x = np.array([for_a_graph(cell, entry, taken["missing"]) for cell in codes])
        if entry["type"] == "category":
            gap = entry["categories"].index("") if "" in entry["categories"] else -1
            features += [np.nan_to_num(x, nan=gap) == code for code in range(len(entry["categories"]))]
            continue
        features += [x, np.isnan(x)] if column.get("flag_missing") else [x]
        whole = (x.astype(np.float32).astype(float) if column.get("rounded") else x) + entry["origin"]
        periods = [86_400] if column.get("is_clock") else column.get("cycles", {}).values()
        features += [wave(2 * np.pi * whole / period) for period in periods for wave in (np.sin, np.cos)]
    return np.stack(features, axis=1).astype(np.float32)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", ["-O0"]), ("gcc", ["-O2", "-ffast-math"]), ("clang", ["-O2", "-ffast-math"])],
)
def test_c_gives_pythons_answers_from_what_its_header_says(case, tmp_path, compiler, flags):
    contracts = contracts_in(case.model.export(tmp_path / "model.c"))
    inputs = contracts["Inputs"] | contracts["Exact inputs"]
    outputs = contracts["Outputs"] | contracts.get("Exact outputs", {})
    assert {entry["name"] for entry in inputs.values()} == set(case.values)
    columns = [
        [cell if isinstance(cell, str) else as_number(cell, entry) for cell in case.values[entry["name"]]]
        for entry in inputs.values()
    ]
    compiler = recent_clang() if compiler == "clang" else compiler
    found = run_here(tmp_path, list(zip(*columns, strict=True)), *flags, compiler=compiler, exact=True)[1]
    case.assert_agrees(found, outputs.values())


@pytest.mark.parametrize(("runtime", "standard_ops"), [(in_onnxruntime, False), (in_openvino, True)])
@pytest.mark.parametrize("form", ["columns", "features"])
def test_onnx_gives_pythons_answers_from_what_its_json_says(case, tmp_path, form, runtime, standard_ops):
    path = tmp_path / "model.onnx"
    card = json.loads(case.model.export(path, input=form, exact=True, standard_ops=standard_ops).read_text())
    feed = (
        column_feed(card, case.values) if form == "columns" else {"input": feature_matrix(card, case.values)}
    )
    case.assert_agrees(runtime(path, feed), card["output"]["contract"])


def test_the_contract_names_each_columns_type_unit_and_scale(tmp_path):
    contracts = contracts_in(Case(tmp_path, 1).model.export(tmp_path / "model.c"))
    entries = [*contracts["Inputs"].values(), *contracts["Outputs"].values()]
    said = {entry["name"]: (entry["type"], entry["unit"], entry["scale"]) for entry in entries}
    assert said["share"] == said["yield"] == ("number", "%", 0.01)
    assert said["mass"] == ("number", "kg", 1)
    assert said["open"] == ("boolean", "", 1)
    assert said["day"] == ("date", "days since 1970-01-01 UTC", 1)
    assert (said["opens"][0], said["lasts"][0], said["place"][0]) == ("time", "duration", "category")
    assert not any(entry["origin"] for entry in entries)


def test_plain_numbers_keep_their_meaning_beside_an_origin_and_a_warning_names_them(tmp_path, caplog):
    """The days that are asked about are even, so that a float holds them."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"booked": 20240301 + random.integers(27, size=99), "lit": random.choice(["Y", "N"], 99)}
    )
    model = model_of(
        problem_of(frame.assign(arrival=1e9 + random.normal(0, 25_000, 99)), "arrival").data.preprocessing
    )
    rows = np.array([[20240302, 0], [20240304, 0], [20240326, 1]], np.float32)
    expected = model.predict(pd.DataFrame({"booked": rows[:, 0], "lit": ["N", "N", "Y"]}))
    assert np.abs(np.diff(expected)).min() > 100

    model.export(tmp_path / "model.c")
    model.export(tmp_path / "model.pt2")
    model.export(tmp_path / "features.onnx")
    model.export(tmp_path / "columns.onnx", input="columns")
    for found in [
        run_here(tmp_path, rows.tolist())[1],
        torch.export.load(tmp_path / "model.pt2").module()(torch.from_numpy(rows)).numpy(),
        in_onnxruntime(tmp_path / "features.onnx", {"input": rows}),
        in_onnxruntime(tmp_path / "columns.onnx", {"booked": rows[:, 0].copy(), "lit": rows[:, 1].copy()}),
    ]:
        assert found[:, 0] == pytest.approx(expected, abs=64), "one step of such a float"
    model.export(tmp_path / "exact.onnx", exact=True)
    assert caplog.text.count("cannot hold 'booked', 'arrival'") == 4


def test_fast_math_keeps_an_origin_that_no_float_holds(tmp_path):
    frame = pd.DataFrame({"booked": 20240302 + np.arange(540) % 27, "price": np.arange(540) / 7})
    model = model_of(problem_of(frame, "price").data.preprocessing)
    assert model._preprocessing.inputs.columns[0].origin % 2 == 1
    rows = [[20240304], [20240326]]
    model.export(tmp_path / "model.c")
    found = run_here(tmp_path, rows, "-O2", "-ffast-math")[1]
    assert found[:, 0] == pytest.approx(model.predict(pd.DataFrame(rows, columns=["booked"])), rel=1e-4)


def test_torch_export_keeps_the_exact_contract(tmp_path):
    case = Case(tmp_path, 1)
    card = json.loads(case.model.export(tmp_path / "model.pt2", exact=True).read_text())
    outputs = torch.export.load(tmp_path / "model.pt2").module()(
        torch.tensor(feature_matrix(card, case.values))
    )
    case.assert_agrees(outputs.numpy(), card["output"]["contract"])


def test_a_model_of_format_2_knows_its_yes_from_its_no(tmp_path):
    model = ant_nas.load(FIXTURES / "format-2/c-program/table-model")
    assert contracts_in(model.export(tmp_path / "model.c"))["Inputs"][3]["type"] == "boolean"
    rows = [[2.0, 7.5, "clay", word] for word in ("yes", " No", "TRUE", "0", "NA")]
    expected = model.predict_proba(pd.DataFrame(rows, columns=["rain", "sun", "soil", "watered"]))
    assert run_here(tmp_path, rows)[1] == pytest.approx(expected, abs=1e-4)


def test_timestamps_that_are_encoded_as_in_format_2_are_named(tmp_path, caplog):
    problem = problem_of(FIXTURES / "format-3/rows.csv", "sold")
    model_of(as_format_2(problem.data.preprocessing)).export(tmp_path / "model.c")
    assert "holds 'seen', 'paid' only to about 3 minutes" in caplog.text


def test_a_table_whose_only_text_is_yes_and_no_has_model_category(tmp_path):
    frame = pd.DataFrame({"lit": np.resize(["yes", "no"], 60), "y": np.arange(60) / 7})
    model = model_of(problem_of(frame, "y").data.preprocessing)
    model.export(tmp_path / "model.c")
    found = run_here(tmp_path, [["yes"], ["no"], ["perhaps"]], compiler=recent_clang())[1]
    assert found[:, 0] == pytest.approx(model.predict(pd.DataFrame({"lit": ["yes", "no", None]})), abs=1e-4)


def test_float_images_go_in_as_the_bytes_that_the_header_describes_or_as_floats(tmp_path):
    images, y = stripes(60)
    pixels = (images / 50 - 2).astype(np.float32)
    model = random_model(problem_of((pixels, y)), depth=1)
    contracts = contracts_in(model.export(tmp_path / "model.c"))
    entry = contracts["Inputs"][0]
    assert (entry["dtype"], contracts["Exact inputs"][0]["dtype"]) == ("uint8", "float32")
    given = ((pixels[:4] - entry["origin"]) * entry["scale"]).round().clip(0, 255).astype(np.uint8)
    expected = model.predict_proba(pixels[:4])
    assert run_here(tmp_path, given)[1] == pytest.approx(expected, abs=0.02)
    assert run_here(tmp_path, pixels[:4], exact=True)[1] == pytest.approx(expected, abs=1e-4)


def test_a_processor_of_8_or_16_bits_is_refused_when_compiling(tmp_path):
    ant_nas.load(FIXTURES / "format-2/skewed-model").export(tmp_path / "model.c")
    for target in ("avr", "msp430"):
        with pytest.raises(AssertionError, match="needs a processor of 32 bits"):
            call(tmp_path, recent_clang(), f"--target={target}", "-ffreestanding", "-fsyntax-only", "model.c")
