"""Pretrained backbones, from folders that the tests write."""

import gc
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import ant_nas
from ant_nas.config.images import backbone_sizing
from ant_nas.config.study import load_study
from ant_nas.growth.layouts.backbone import Backbone
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.modules import backbones
from ant_nas.model.modules.backbones import stages_of
from ant_nas.model.modules.memo import Memo
from tests.support.backbones import tiny_backbone
from tests.support.data import blobs_frame, problem_of, stripes

BRIEF = {"growth.min_steps": 10, "refinement.min_steps": 20, "refinement.epochs": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.mark.parametrize(
    ("name", "n_stages"),
    [("test_resnet", 5), ("test_efficientnet", 5), ("test_convnext", 4), ("test_vit", 1)],
)
def test_a_network_is_cut_where_its_map_shrinks(name, n_stages):
    assert len(stages_of(timm.create_model(name, num_classes=0))) == n_stages


@pytest.mark.parametrize("images", [stripes(), (stripes(shape=(9, 9))[0] / 255, stripes()[1])])
def test_the_stages_see_any_images_as_timm_would_give_them(folder, images):
    problem = problem_of(
        images, backbone=folder, **{"growth.max_transformers": 3, "growth.root_transformers": 3}
    )
    settings = problem.study.space.starting_settings()
    layout = Plan.of(settings, problem.data).layout
    tree = layout.signature.new_tree(layout.root())
    layout.trunk.initialise(tree.root)
    assert [part.spec.options["frozen"] for part in tree.root.transformers] == [True, True, False]

    network = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    encoding = problem.data.preprocessing.inputs
    positions = torch.arange(4)
    fractions = (problem.data.train.raw(positions) - encoding.black) / (encoding.white - encoding.black)
    mean, deviation = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    expected = network.forward_features(((fractions - mean) / deviation).permute(0, 3, 1, 2))
    assert encoding.shape == (3, 32, 32)
    torch.testing.assert_close(tree.features("", problem.data.train.x(positions)), expected)


def test_frozen_stages_see_each_image_once_and_the_saved_model_needs_no_backbone(here, monkeypatch):
    compute = backbones.Stages._compute
    n_images = []

    def counting(stages, x):
        n_images.append(len(x) * (stages.frozen and len(x) > 1))
        return compute(stages, x)

    monkeypatch.setattr(backbones.Stages, "_compute", counting)
    x, y = stripes(seed=5)
    settings = BRIEF | {"growth.root_transformers": 1}
    model = ant_nas.grow(data=(x, y), backbone=tiny_backbone(here / "net"), set=settings)
    assert sum(n_images) == len(x)
    model.save("model")
    shutil.rmtree("net")
    np.testing.assert_allclose(ant_nas.load("model").predict_proba(x), model.predict_proba(x), atol=1e-5)


def test_under_a_cap_on_the_mean_the_images_shrink_and_an_exit_sits_between_stages(here):
    folder = tiny_backbone(here / "net", side=96)
    problem = problem_of(stripes(), backbone=folder)
    layout = Plan.of(problem.study.settings, problem.data).layout
    cap = layout.signature.new_tree(layout.root()).root.own_cost["macs"] // 2
    problem = problem_of(stripes(), backbone=folder, max_mean_macs=cap)
    layout = Plan.of(problem.study.settings, problem.data).layout
    assert problem.data.preprocessing.inputs.shape == (3, 64, 64)
    assert layout.leaf().solver.options == {"grid": 1}
    assert layout.expected().edge_lengths() == {"": 1, "L": 0, "R": 1}


def test_an_exit_between_stages_is_exported(here):
    folder = tiny_backbone(here / "net", "test_efficientnet")
    x, y = stripes(40, (32, 32, 3))
    settings = BRIEF | {"growth.fixed": True, "refinement.prune_below": 0}
    model = ant_nas.grow(data=(x, y), backbone=folder, max_mean_macs=10**8, set=settings)
    assert model.trees[0].depth == 1
    model.export("model.pt2")
    exported = torch.export.load("model.pt2").module()(torch.tensor(x).permute(0, 3, 1, 2).float())
    np.testing.assert_allclose(exported.detach(), model.predict_proba(x), atol=1e-4)


@pytest.fixture(scope="module")
def weights(folder):
    return safetensors.torch.load_file(folder / "model.safetensors")


def backbone_of(source, file=None):
    return Backbone.of(TreeSettings.model_construct(backbone=str(source), backbone_weights=file))


def prefixed(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def without(part, weights):
    return {key: value for key, value in weights.items() if part not in key}


@pytest.fixture(params=["name", "folder", "folder and file"])
def saved_as(request, folder, here):
    """This saves a checkpoint, and gives the arguments of `backbone_of` that lead to it."""

    def save(checkpoint):
        if request.param == "folder":
            shutil.copy(folder / "config.json", here)
            torch.save(checkpoint, here / "mine.pth")
            return here, None
        torch.save(checkpoint, here / "mine.pth")
        return "test_resnet" if request.param == "name" else folder, str(here / "mine.pth")

    return save


@pytest.mark.parametrize(
    "checkpoint",
    [
        lambda w: {"epoch": 3, "state_dict": prefixed("model.", w) | {"loss.weight": torch.ones(2)}},
        lambda w: {"model_state_dict": prefixed("module.net._orig_mod.", w), "optimizer": {"lr": 0.1}},
        lambda w: without("fc.", without("num_batches", w)) | {"fc.1.weight": torch.ones(2, 96)},
    ],
)
def test_weights_load_whole_from_whatever_held_them(folder, weights, saved_as, checkpoint):
    assert backbone_of(*saved_as(checkpoint(weights))).digest == backbone_of(folder).digest


@pytest.mark.parametrize(
    ("checkpoint", "message"),
    [
        (lambda w: prefixed("model.", without("layer3", w)), "it lacks layer3"),
        (lambda w: without("running_var", w), "it lacks .*running_var"),
        (lambda w: w | {"layer1.1.conv1.weight": torch.ones(1)}, "no place for layer1.1.conv1.weight"),
        (lambda w: w | {"bn1.bias": torch.ones(1)}, "size mismatch for bn1.bias"),
        (lambda w: w | {"bn1.bias": w["bn1.bias"] * torch.nan}, "NaN"),
        (lambda w: {"student": w, "teacher": w | {"bn1.bias": w["bn1.bias"] + 1}}, "several networks"),
        (lambda w: {"state_dict": w, "log": Path("log")}, "unsafe to unpickle"),
        (lambda w: {"epoch": 3}, "no tensors"),
    ],
)
def test_weights_that_would_not_load_whole_are_refused_by_name(weights, saved_as, checkpoint, message):
    with pytest.raises(ant_nas.InputError, match=f"mine.pth.*{message}"):
        backbone_of(*saved_as(checkpoint(weights)))


def test_timm_still_converts_the_names_of_a_network_s_first_release(here):
    folder = tiny_backbone(here / "net", "test_convnext")
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    renamed = {key.replace("conv_dw", "dwconv"): value for key, value in without("head.", weights).items()}
    torch.save(prefixed("model.", renamed), "first.pth")
    assert backbone_of(folder, "first.pth").digest == backbone_of(folder).digest


@pytest.mark.parametrize(
    ("name", "arguments", "shape"),
    [
        ("test_resnet", {"in_chans": 1}, (1, 32, 32)),
        ("test_vit", {"img_size": (32, 48), "depth": 1}, (3, 32, 48)),
        ("test_vit", {}, (3, 32, 32)),
    ],
)
def test_a_backbone_built_for_other_images_gets_those(here, name, arguments, shape):
    folder = tiny_backbone(here / "net", name, **arguments)
    config = json.loads((folder / "config.json").read_text())
    config["model_args"] = arguments  # older versions of timm record no more than they are given
    config["pretrained_cfg"] |= {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.2, 0.2]}
    config["pretrained_cfg"]["fixed_input_size"] = name == "test_vit"
    (folder / "config.json").write_text(json.dumps(config))
    x, y = stripes(40)
    assert problem_of((x, y), backbone=folder).data.preprocessing.inputs.shape == shape
    model = ant_nas.grow(data=(x, y), backbone=folder, set=BRIEF)
    model.save("model")
    np.testing.assert_allclose(ant_nas.load("model").predict_proba(x), model.predict_proba(x), atol=1e-5)


def test_a_folder_that_a_saved_model_could_not_be_rebuilt_from_is_refused(here):
    folder = tiny_backbone(here / "net", "test_vit")
    config = json.loads((folder / "config.json").read_text())
    config["pretrained_cfg"]["fixed_input_size"] = False
    (folder / "config.json").write_text(json.dumps(config | {"model_args": {}}))
    with pytest.raises(ant_nas.InputError, match="could not be rebuilt"):
        backbone_of(folder)


def test_a_network_that_is_too_deep_for_the_probe_is_cut_at_its_own_size():
    network = timm.create_model("test_resnet", num_classes=0)
    network.maxpool = torch.nn.MaxPool2d(40, 2)  # like Inception, it pads nothing and states no limit
    assert len(stages_of(network)) == 5


@pytest.mark.parametrize(
    ("built", "least", "refused", "message"),
    [
        ({"config": {"min_input_size": (3, 88, 88)}}, 88, 80, "at least 88 pixels"),
        ({"name": "test_vit", "patch_size": 48, "dynamic_img_size": True}, 96, 64, "cannot take 64 pixels"),
    ],
)
def test_images_are_never_smaller_than_a_backbone_takes(here, built, least, refused, message):
    folder = tiny_backbone(here / "net", side=144, **built)
    study = load_study("images", {"backbone": str(folder), "max_path_macs": 1})
    assert backbone_sizing(study).shape == (3, least, least)
    with pytest.raises(ant_nas.InputError, match=message):
        problem_of(stripes(), backbone=folder, **{"data.image_size": refused})


def test_the_memo_keeps_within_its_room_and_lets_go_with_its_owner():
    memo = Memo()
    owner = torch.zeros(1)
    x = torch.randn(6, 3, 2, 2)
    seen = []

    def double(rows):
        seen.append(len(rows))
        return 2 * rows

    memo.hold_for(owner, x[:2].nbytes)
    for rows in (x[:2], x[[3, 1, 0]], x[[3, 1]]):
        assert torch.equal(memo.call(double, 1, rows), 2 * rows)
    assert torch.equal(memo.call(torch.neg, 2, x), -x)
    assert seen == [2, 1, 1]
    del owner
    gc.collect()
    assert not memo.applies_to(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "resnet18.a1_in1"}, "Did you mean 'resnet18.a1_in1k'"),
        ({"backbone": "."}, "needs the config.json"),
        ({"backbone": "resnet18", "backbone_weights": "none.pt"}, "there is no file"),
        ({"backbone": "test_resnet", "backbone_weights": __file__}, "its weights cannot be loaded"),
        ({"max_path_params": 100}, "choose a smaller backbone"),
        ({"max_bytes": "1MB"}, "cannot write as C"),
    ],
)
def test_what_cannot_work_is_refused_at_once(folder, here, options, message):
    with pytest.raises(ant_nas.InputError, match=message):
        problem_of(stripes(), **{"backbone": folder} | options)


def test_a_table_a_missing_network_and_a_missing_extra_are_named(folder, monkeypatch):
    with pytest.raises(ant_nas.InputError, match="--backbone is for images"):
        problem_of(blobs_frame(), "kind", backbone=folder)

    def offline(*_, **__):
        raise OSError("no route to the hub")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ant_nas.InputError, match=r"no route to the hub.*Without a network"):
        problem_of(stripes(), backbone="resnet18")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ant_nas.InputError, match=r"pip install '.\[backbones\]'"):
        problem_of(stripes(), backbone="resnet18")
