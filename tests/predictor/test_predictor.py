import json

import numpy as np
import pytest
import scipy.stats
import torch
from PIL import Image

import ant_nas
from ant_nas.common.errors import InputError
from ant_nas.model.mixture import Mixture
from ant_nas.model.modules import registry
from ant_nas.predictor.calibration.intervals import mixture_quantile
from tests.support.data import LINEAR_LEAVES, QUICK, blobs_frame, folded, problem_of, stripes
from tests.support.trees import random_model

modes = pytest.mark.parametrize("inference", ["single", "multi"])


@pytest.fixture(scope="module")
def model():
    return random_model(problem_of(blobs_frame(), "kind"))


@modes
@pytest.mark.parametrize(
    ("data", "target"), [(blobs_frame(), "kind"), (blobs_frame(), ["a", "b"]), (stripes(), None)]
)
def test_a_reloaded_model_predicts_the_same(tmp_path, data, target, inference):
    model = random_model(problem_of(data, target), n_trees=2)
    model.save(tmp_path)
    loaded = ant_nas.load(tmp_path)
    assert loaded.predict_frame(data, inference=inference).equals(
        model.predict_frame(data, inference=inference)
    )
    assert loaded.costs == model.costs
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors"]


@modes
def test_an_ensemble_averages_its_trees(inference):
    problem, frame = problem_of(blobs_frame(), "kind"), blobs_frame(20)
    members, ensemble = [random_model(problem, seed) for seed in range(3)], random_model(problem, n_trees=3)
    mean = np.mean([member.predict_proba(frame, inference=inference) for member in members], axis=0)
    np.testing.assert_allclose(ensemble.predict_proba(frame, inference=inference), mean, atol=1e-6)
    truth = mean[np.arange(20), [ensemble.labels.index(kind) for kind in frame.kind]]
    assert ensemble.evaluate(frame)[inference]["nll"] == pytest.approx(-np.log(truth).mean(), rel=1e-5)
    assert ensemble.costs["macs"]["multi"] == sum(member.costs["macs"]["multi"] for member in members)


def test_columns_may_be_reordered_respelled_or_extra_and_categories_new(model):
    frame = blobs_frame(20)
    other = frame.assign(extra=1).drop(columns="kind").iloc[:, ::-1].rename(columns={"a": " A"})
    np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(frame))
    assert np.isfinite(model.predict_proba(frame.assign(colour="violet", a=np.nan, b=1e300))).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (blobs_frame().drop(columns="b"), "lacks 1 column that the model needs: 'b'"),
        (blobs_frame().assign(a="tall"), "row 1, column 'a': 'tall' is not a number"),
        (np.zeros((4, 2)), "has 2 columns, but the model takes 3"),
        (stripes()[0], "is not a table, which is what the model is for"),
        (blobs_frame()[:0], "has no rows"),
    ],
)
def test_bad_data(model, data, message):
    with pytest.raises(InputError, match=message):
        model.predict(data)


def test_images_may_come_as_bytes_fractions_tensors_or_pictures():
    x, _ = data = stripes()
    model = random_model(problem_of(data))
    for same in (
        x / 255,
        x.astype(int),
        torch.from_numpy(x).permute(0, 3, 1, 2),
        list(map(Image.fromarray, x)),
    ):
        np.testing.assert_allclose(model.predict_proba(same), model.predict_proba(x), atol=1e-5)
    assert model.predict(stripes(3, (30, 20, 1))[0]).shape == (3,)


def test_regression_answers_in_the_targets_units_with_intervals_that_cover():
    (x, y), (new_x, new_y) = folded(), folded(2000, seed=1)
    model = ant_nas.grow(data=(x, 1e9 + 1000 * y), set=LINEAR_LEAVES)
    new_y = 1e9 + 1000 * new_y
    mse = np.mean((model.predict(new_x) - new_y) ** 2)
    assert mse < 0.03 * 1000**2
    assert model.evaluate((new_x, new_y))["single"]["mse"] == pytest.approx(mse, rel=1e-4)
    lower, upper = model.predict_interval(new_x, coverage=0.8)
    assert np.mean((lower < new_y) & (new_y < upper)) == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize("level", [0.01, 0.5, 0.95])
def test_quantiles_of_a_mixture(level):
    torch.manual_seed(0)
    mixture = Mixture(torch.randn(9, 3).log_softmax(1), 2 * torch.randn(9, 3, 4))
    mean, log_variance = mixture.outputs.chunk(2, -1)
    below = scipy.stats.norm.cdf(
        mixture_quantile(mixture, level).unsqueeze(1), mean, (log_variance / 2).exp()
    )
    np.testing.assert_allclose(
        (mixture.log_reach.exp().unsqueeze(2).numpy() * below).sum(1), level, atol=1e-5
    )


def edit(folder, change):
    manifest = json.loads((folder / "model.json").read_text())
    change(manifest)
    (folder / "model.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "model.json").unlink(), "has no model.json"),
        (lambda f: (f / "model.json").write_text("{"), "model.json is damaged"),
        (lambda f: (f / "model.json").write_text("[]"), "model.json is damaged"),
        (lambda f: next(f.glob("*.safetensors")).unlink(), "incomplete: weights-.* is missing"),
        (lambda f: next(f.glob("*.safetensors")).write_bytes(b"x"), "does not match its checksum"),
        (lambda f: edit(f, lambda m: m.update(format=99, novelty=1)), "format 99, which is newer.*Upgrade"),
        (lambda f: edit(f, lambda m: m.pop("trees")), "damaged: trees: this key is required"),
        (
            lambda f: edit(f, lambda m: m["preprocessing"]["targets"]["labels"].pop()),
            "do not fit the architecture",
        ),
    ],
)
def test_damaged_folders(tmp_path, model, damage, message):
    model.save(tmp_path)
    damage(tmp_path)
    with pytest.raises(InputError, match=message):
        ant_nas.load(tmp_path)


def test_a_model_names_the_code_that_its_own_modules_need(tmp_path, monkeypatch):
    ant_nas.register_solver("mine")(lambda shape, n_outputs: torch.nn.Linear(shape[0], n_outputs))
    model = ant_nas.grow(data=folded(), set=QUICK | {"modules.solver": "mine"})
    model.save(tmp_path)
    np.testing.assert_array_equal(ant_nas.load(tmp_path).predict(folded()), model.predict(folded()))
    monkeypatch.delitem(registry._factories, ("solver", "mine"))
    with pytest.raises(InputError, match=f"the solver 'mine' from {__name__}.*--plugin"):
        ant_nas.load(tmp_path)
