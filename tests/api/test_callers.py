"""The containers that callers have their data in, and the state that they have left torch in."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from PIL import Image

import ant_nas
from ant_nas.model import torch_state
from tests.support.data import TINY, blobs_frame, problem_of, stripes, write_class_folders
from tests.support.trees import random_model

CONTAINERS = {
    "arrow": pa.Table.from_pandas,
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "columns": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "structured": lambda frame: frame.to_records(index=False),
    "big-endian": lambda frame: frame.astype({"a": ">f8"}),
}


@pytest.fixture(scope="module")
def model():
    return random_model(problem_of(blobs_frame(), "kind"))


@pytest.mark.parametrize("container", CONTAINERS)
def test_columns_are_matched_by_name(model, container):
    frame, convert = blobs_frame(), CONTAINERS[container]
    assert (
        problem_of(convert(frame), "kind").data.fingerprint() == problem_of(frame, "kind").data.fingerprint()
    )
    reordered = convert(frame[["colour", "b", "a"]])
    np.testing.assert_array_equal(model.predict_proba(reordered), model.predict_proba(frame))


@pytest.mark.parametrize("convert", [dict, lambda row: row[::-1]])
def test_one_row_may_be_a_dict_or_a_series(model, convert):
    frame = blobs_frame()
    np.testing.assert_allclose(
        model.predict_proba(convert(frame.iloc[3])), model.predict_proba(frame[3:4]), atol=1e-6
    )


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [1, 2, 3, 0], [2020, 2019, 7, 5]])
def test_names_may_be_numbers(names):
    frame = blobs_frame().set_axis(names, axis=1)
    model = random_model(problem_of(frame, names[-1]))
    expected = model.predict_proba(frame[names[:3]].to_numpy())
    for columns in (names, names[::-1], names[2::-1]):
        np.testing.assert_array_equal(model.predict_proba(frame[columns]), expected)
    assert 0 <= model.evaluate(frame)["single"]["error"] <= 1


def test_a_column_of_lists_is_refused_by_name():
    tags = pd.array([["p"]] * 300, dtype=pd.ArrowDtype(pa.list_(pa.string())))
    with pytest.raises(ant_nas.InputError, match="'tags' holds lists"):
        problem_of(blobs_frame().assign(tags=tags), "kind")


def fitted(x=None, y=None, **settings):
    frame = blobs_frame()
    estimator = ant_nas.ANTClassifier(set=TINY | settings)
    return estimator.fit(frame.drop(columns="kind") if x is None else x, frame["kind"] if y is None else y)


@pytest.fixture(scope="module")
def plainly_fitted():
    return fitted()


def test_estimators_take_objects_one_hot_labels_and_numpy_options(plainly_fitted):
    x, y = blobs_frame().drop(columns="kind"), pd.get_dummies(blobs_frame()["kind"])
    expected = plainly_fitted.predict_proba(x)
    found = fitted(x.to_numpy(), y, **{"modules.transformer.width": np.int64(8)})
    assert list(found.classes_) == ["ant", "bee", "wasp"]
    np.testing.assert_array_equal(found.predict_proba(x.to_numpy()), expected)
    np.testing.assert_array_equal(
        plainly_fitted.predict_proba(pl.from_pandas(x[["b", "colour", "a"]])), expected
    )


def test_estimators_take_images():
    x, y = stripes()
    assert fitted(x, np.eye(2)[y]).score(x, y) > 0.9


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "state",
    [
        float64,
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
)
def test_the_callers_state_neither_matters_nor_changes(plainly_fitted, tmp_path, state):
    frame = blobs_frame()
    expected = plainly_fitted.model_
    with state():
        before = torch.is_grad_enabled(), torch.get_default_device()
        fitted().model_.save(tmp_path)
        model = ant_nas.load(tmp_path)
        assert model.evaluate(frame) == expected.evaluate(frame)
        np.testing.assert_array_equal(model.predict_proba(frame), expected.predict_proba(frame))
        assert (torch.is_grad_enabled(), torch.get_default_device()) == before


def test_fits_in_threads_give_the_model_of_a_fit_alone(plainly_fitted, monkeypatch):
    monkeypatch.setattr(torch_state, "_SECONDS_A_TURN", 0)
    alone, generator = plainly_fitted.model_.evaluate(blobs_frame()), torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: fitted().model_.evaluate(blobs_frame()), range(3))) == [alone] * 3
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize(("trained", "given"), [(1, 255), (255, 1)])
def test_pixels_in_the_other_usual_range_are_rescaled(trained, given):
    x, y = stripes()
    model = random_model(problem_of((x * np.float32(trained / 255), y)))
    found, expected = (model.predict_proba(x * np.float32(white / 255)) for white in (given, trained))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda x: x, None),
        (lambda x: x / 128 - 1, "Scale them as the training images were"),
        (lambda x: x[..., ::-1], "red and blue seem swapped"),
        (lambda x: x.reshape(len(x), -1), "one channel after another"),
    ],
)
def test_images_that_differ_from_training_get_a_warning(caplog, change, warning):
    x, y = stripes()
    x[..., 2] //= 2
    random_model(problem_of((x, y))).predict(change(x))
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("n_channels", "shape"), [(1, (10, 14)), (1, (10, 14, 1)), (1, (10, 14, 3)), (3, (3, 10, 14))]
)
def test_one_image_is_never_taken_for_a_batch(n_channels, shape):
    with pytest.raises(ant_nas.InputError, match="looks like one image"):
        random_model(problem_of(stripes(shape=(10, 14, n_channels)))).predict(np.zeros(shape))


def test_a_table_may_name_images_that_lie_in_a_folder_for_each_split(tmp_path):
    x, y = stripes(40)
    for folder in ("train_images", "test_images"):
        (tmp_path / folder).mkdir()
        for n, image in enumerate(x if folder == "train_images" else 255 - x):
            Image.fromarray(image).save(tmp_path / folder / f"{n}.png")
    table = pd.DataFrame({"id": range(40), "file": [f"{n}.png" for n in range(40)], "kind": y})
    table.to_csv(tmp_path / "train.csv", index=False)
    problem = problem_of(tmp_path / "train.csv", "kind")
    np.testing.assert_array_equal(problem.data.train.inputs, x)
    model = random_model(problem)
    assert model.evaluate(tmp_path / "train.csv") == model.evaluate((x, y))
    with pytest.raises(ant_nas.InputError, match=r"no class folders.*train\.csv"):
        problem_of(tmp_path)


@pytest.mark.parametrize("inner", ["archive", "archive/photos", "archive/train"])
def test_a_wrapper_folder_is_no_class(tmp_path, inner):
    write_class_folders(tmp_path / inner, n=20)
    assert problem_of(tmp_path).data.preprocessing.targets.labels == ("across", "down")
