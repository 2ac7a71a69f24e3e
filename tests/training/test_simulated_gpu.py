"""Whole searches with device="cuda", on a simulated GPU. The cases are combined, since each step is slow."""

import copy
from contextlib import suppress
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsRegressor

import ant_nas
from tests.support.data import QUICK_TAUGHT, TINY, blobs_frame, folded, stripes, waves
from tests.support.simulated_gpu import simulated_gpu

BRIEF = TINY | {
    "growth.epochs": 0,
    "growth.min_steps": 3,
    "refinement.epochs": 0,
    "refinement.min_steps": 12,
    "refinement.final_factor": 0,
    "training.learning_rate": 0.03,
    "split.test": 0,  # The test rows are scored on the CPU.
}
UNPRUNED = {"growth.fixed": True, "refinement.prune_below": 0}
"""With these a tree has all that its limits allow, however little so brief a training gains from it."""
TAUGHT = {key: value for key, value in BRIEF.items() if key != "teacher"}
TABLE = blobs_frame()
IMAGES = stripes(130, shape=(8, 8, 3))
DIGITS = (15 * load_digits().images[:130]).astype(np.uint8), load_digits().target[:130]
"""These are hard enough that a teacher beats a tree under a cap, and so is kept."""


@pytest.fixture(scope="module")
def gpu():
    with simulated_gpu() as simulated:
        yield simulated


def run_search(**options):
    """The report is made on the CPU, and would take most of the time."""
    with mock.patch("ant_nas.api.searching.try_to_write_report"):
        return ant_nas.run_search(device="cuda", **options).summary


def grow(out, **options):
    """Save a model, and return the kinds of device that `grow` has left its weights on."""
    model = ant_nas.grow(device="cuda", **options)
    model.save(out)
    return {parameter.device.type for tree in model.trees for parameter in tree.parameters()}


def search(gpu, out, *, may_use_cpu=False, **options):
    """Return the summary and the saved model of a search that has trained on the GPU without a failure."""
    outcome = gpu.run(run_search, out=out, **{"trials": 1} | options)
    assert outcome.value["trials"]["failed"] == 0
    assert outcome.gpu_steps >= BRIEF["refinement.min_steps"]
    assert may_use_cpu or outcome.cpu_steps == 0
    return outcome.value, ant_nas.load(out)


def error_of(model, data):
    return model.evaluate(data)["single"]["error"]


def evaluate(expression):
    tensors = {"there": torch.arange(3, device="cuda"), "here": torch.arange(3)}
    eval(expression, {"__name__": "expression", "torch": torch, **tensors})


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("there + here", "same device"),
        ("torch.cat([here, there])", "same device"),
        ("here[there]", "same device"),
        ("there.index_select(0, here)", "same device"),
        ("here.sum().add_(there.sum())", "same device"),
        ("torch.nn.Linear(3, 1)(there.float())", "same device"),
        ("torch.randperm(3, device='cuda', generator=torch.Generator())", "generator"),
        ("there.numpy()", "to numpy"),
    ],
)
def test_the_simulated_gpu_refuses_to_mix_devices(gpu, expression, complaint):
    with pytest.raises((RuntimeError, TypeError), match=complaint):
        gpu.run(evaluate, expression)


def mix_devices_and_go_on():
    with suppress(RuntimeError):
        evaluate("there + here")


def test_the_simulated_gpu_reports_a_refusal_that_was_caught(gpu):
    with pytest.raises(RuntimeError, match="same device"):
        gpu.run(mix_devices_and_go_on)


@pytest.mark.parametrize(
    ("expression", "n_waits"),
    [
        ("there[there] * here.sum()", 0),
        ("there.sum().item()", 1),
        ("there.tolist()", 1),
        ("there.cpu().cuda()", 2),
        ("there[there > 0]", 1),
        ("there[here]", 1),
        ("torch.tensor([1], device='cuda')", 1),
        ("torch.cuda.synchronize()", 1),
    ],
)
def test_the_simulated_gpu_counts_the_waits_of_the_host(gpu, expression, n_waits):
    assert gpu.run(evaluate, expression).waits.total() == n_waits


def gradients_on(device, network, x):
    network = copy.deepcopy(network)
    parameters = list(network.parameters())  # They must still be the network's after it has moved.
    network.to(device)
    (network(network(x.to(device))) + network[0].bias.sum()).square().mean().backward()
    return [parameter.grad.tolist() for parameter in parameters]


def test_the_simulated_gpu_gives_the_gradients_of_the_cpu(gpu):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.LayerNorm(3), torch.nn.Tanh())
    x = torch.randn(5, 3)
    outcome = gpu.run(gradients_on, "cuda", network, x)
    torch.testing.assert_close(outcome.value, gradients_on("cpu", network, x), atol=1e-4, rtol=1e-4)
    assert (outcome.gpu_steps, outcome.cpu_steps) == (1, 0)


def test_the_simulated_gpu_stays_in_its_own_process(gpu):
    gpu.run(evaluate, "there + 1")
    assert torch.cuda.is_available.__module__ == "torch.cuda"
    assert torch.Tensor.backward.__module__.startswith("torch.")


def test_a_plain_table_is_searched_and_resumed_into_an_ensemble(gpu, tmp_path):
    options = {"data": TABLE, "target": "kind", "set": BRIEF | {"ensemble.size": 2}}
    _, first = search(gpu, tmp_path, **options)
    summary, resumed = search(gpu, tmp_path, trials=2, **options)
    assert (len(first.trees), len(resumed.trees), summary["trials"]["complete"]) == (1, 2, 2)
    assert error_of(resumed, TABLE) < 0.2


def test_a_regression_is_searched_by_the_paper_recipe_and_has_intervals(gpu, tmp_path):
    x, y = folded(200)
    summary, model = search(gpu, tmp_path, data=(x, y), set=BRIEF | {"recipe": "paper"})
    low, high = model.predict_interval(x)
    assert summary["recipe"] == "paper"
    assert np.mean((low <= y) & (y <= high)) > 0.7
    assert np.mean((model.predict(x) - y) ** 2) < y.var()


def test_a_taught_table_is_packed_under_a_cap_and_refitted(gpu, tmp_path):
    settings = (
        TAUGHT | UNPRUNED | {"growth.max_leaves": 8, "growth.min_steps": 1, "refinement.refit_steps": 4}
    )
    settings |= {"modules.transformer.width": 64}  # This is more than the cap allows.
    settings |= {"experimental.teacher_effort": 0.1, "experimental.max_synthetic_rows": 2000}
    x, y = folded(200)
    # A table's teacher trains on the CPU, and so does a search's refit.
    summary, model = search(gpu, tmp_path, data=(x, y), max_path_params=200, set=settings, may_use_cpu=True)
    assert summary["teacher"]["synthetic_rows"]
    assert summary["best"]["refitted"]
    assert summary["best"]["leaves"] == 8  # A smaller tree is not packed.
    assert model.costs["n_params"]["max_path"] <= 200
    assert np.mean((model.predict(x) - y) ** 2) < y.var()


def test_weighted_groups_are_searched_for_a_metric_in_int8_under_max_bytes(gpu, tmp_path):
    table = TABLE.assign(w=np.arange(300) % 3 + 1, nest=np.arange(300) // 10)
    options = {"weight": "w", "metric": "f1", "precision": "int8", "max_bytes": 2000}
    settings = BRIEF | {"split.group": "nest"}
    summary, model = search(gpu, tmp_path, data=table, target="kind", set=settings, **options)
    assert summary["weighted"]
    assert summary["rows"]["validation"] % 10 == 0
    assert summary["best"]["precision"] == "int8"
    assert summary["best"]["bytes"] <= 2000
    assert model.thresholds
    assert error_of(model, table) < 0.2


def test_augmented_images_get_exits_against_the_clock(gpu, tmp_path):
    settings = BRIEF | UNPRUNED | {"augment.shift": 1, "augment.flip": True, "augment.warp": 0.1}
    settings |= {"growth.max_transformers": 2, "growth.root_transformers": 1, "refinement.final_factor": 1}
    # The steps run out long before the time does, so a busy machine cannot fail this.
    _, model = search(gpu, tmp_path, data=IMAGES, time="10m", max_mean_macs=20_000, set=settings)
    assert model.costs["macs"]["single"] <= 20_000 < model.costs["macs"]["max_path"]
    assert error_of(model, IMAGES) < 0.2


def search_from_a_backbone(folder, x, y):
    """Importing timm takes seconds, so all that needs it is done in the one process."""
    from tests.support.backbones import tiny_backbone

    settings = {key: value for key, value in BRIEF.items() if not key.startswith(("modules", "growth.max"))}
    settings |= UNPRUNED | {"training.batch_size": 4, "growth.min_steps": 1, "refinement.min_steps": 3}
    options = {"backbone": tiny_backbone(folder / "backbone"), "max_mean_macs": 4_000_000, "set": settings}
    summary = run_search(data=(x, y), trials=1, out=folder / "run", **options)
    return summary["best"], ant_nas.load(folder / "run").predict_proba(x)


@pytest.mark.skipif(not find_spec("timm"), reason="needs timm")
def test_a_backbone_gets_an_exit(gpu, tmp_path):
    outcome = gpu.run(search_from_a_backbone, tmp_path, *stripes(24))
    best, probabilities = outcome.value
    assert outcome.gpu_steps > outcome.cpu_steps == 0
    assert best["leaves"] == 2
    assert best["macs"]["single"] <= 4_000_000
    assert probabilities.sum(1) == pytest.approx(np.ones(24))


def test_grow_goes_on_from_a_saved_model(gpu, tmp_path):
    without_bees = TABLE[TABLE["kind"] != "bee"]
    ant_nas.grow(data=without_bees, target="kind", device="cpu", set=BRIEF).save(tmp_path / "first")
    settings = BRIEF | {"grow_from": str(tmp_path / "first")}
    outcome = gpu.run(grow, tmp_path / "second", data=TABLE, set=settings)
    assert outcome.gpu_steps > outcome.cpu_steps == 0
    assert set(ant_nas.load(tmp_path / "second").predict(TABLE)) == {"ant", "bee", "wasp"}


def test_grow_tries_a_pack_and_refits_on_the_gpu_and_returns_a_model_on_the_cpu(gpu, tmp_path):
    x, y = folded(200)
    teacher = KNeighborsRegressor().fit(*folded(seed=1))
    settings = TAUGHT | {"growth.max_leaves": 8, "modules.transformer.width": 64}
    # The refit is longer than all else together, so that the number of steps shows where it ran.
    settings |= {"growth.min_steps": 2, "refinement.min_steps": 2, "refinement.refit_steps": 20}
    outcome = gpu.run(grow, tmp_path, data=(x, y), teacher=teacher, max_path_params=200, set=settings)
    assert outcome.gpu_steps > 20
    assert outcome.value == {"cpu"}
    assert np.mean((ant_nas.load(tmp_path).predict(x) - y) ** 2) < y.var()


@pytest.fixture(scope="module")
def taught_images(gpu, tmp_path_factory):
    out = tmp_path_factory.mktemp("taught") / "run"
    options = {"teacher": "auto", "max_path_params": 300, "set": TAUGHT}
    return gpu.run(run_search, data=DIGITS, trials=1, out=out, **options), ant_nas.load(out)


def test_images_are_taught_under_a_cap(taught_images):
    outcome, model = taught_images
    assert outcome.value["teacher"]["synthetic_rows"]
    assert outcome.value["trials"]["failed"] == 0
    assert outcome.gpu_steps >= BRIEF["refinement.min_steps"]
    assert model.costs["n_params"]["max_path"] <= 300
    assert len(model.predict(DIGITS[0])) == len(DIGITS[1])


def test_the_teacher_of_images_trains_on_the_gpu(taught_images):
    outcome, _ = taught_images
    assert outcome.cpu_steps == 0  # This includes the tree that the teacher is compared with.


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_more_epochs_do_not_make_the_host_wait_more(gpu, tmp_path, class_weight):
    def waits_in(n_steps):
        # With one leaf and one validation, only the number of epochs differs. Each is one step.
        settings = BRIEF | {"growth.max_leaves": 1, "experimental.n_checks": 1, "training.batch_size": 256}
        settings |= {"growth.min_steps": 1, "refinement.min_steps": n_steps}
        settings |= {"experimental.intercept": False}  # It waits once more if it is kept, after any epochs.
        options = {"data": TABLE, "target": "kind", "class_weight": class_weight, "set": settings}
        return gpu.run(grow, tmp_path / str(n_steps), **options).waits

    few, many = waits_in(2), waits_in(4)
    assert few  # The validations do wait.
    assert many - few == {}


def test_the_built_in_teacher_of_a_table_labels_on_the_gpu(gpu, tmp_path):
    settings = QUICK_TAUGHT | TAUGHT | {"experimental.teacher_effort": 0.1}
    summary, _ = search(gpu, tmp_path, data=waves(200), target="y", set=settings, may_use_cpu=True)
    assert summary["teacher"]["synthetic_rows"] == 2000
