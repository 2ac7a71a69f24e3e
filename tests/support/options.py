"""Searches with the options that every way of running trials must pass on, and the signs that it has."""

import json

import numpy as np

import ant_nas
from tests.support.data import QUICK, QUICK_TEACHER, blobs_frame, stripes

BRIEF = {"growth.min_steps": 10, "growth.epochs": 0, "refinement.min_steps": 20, "refinement.epochs": 0}
BRIEF |= {"refinement.final_factor": 0}


def table_options(folder):
    blobs_frame().assign(w=np.arange(300) % 3 + 1).to_csv(folder / "weighted.csv", index=False)
    options = {"data": "weighted.csv", "target": "kind", "weight": "w", "metric": "f1", "teacher": "auto"}
    settings = {key: value for key, value in QUICK.items() if key != "teacher"}
    return options | {"max_bytes": "3KB", "set": settings | QUICK_TEACHER | BRIEF}


def assert_table_options_held(out, trial):
    result = json.loads((out / "result.json").read_text())
    assert result["teacher"]["validation"]
    assert result["best"]["bytes"] <= 3000
    assert trial.value == -trial.user_attrs["validation"]["single"]["f1"]
    assert len(ant_nas.load(out).predict(blobs_frame(2))) == 2  # the weights are no input


def image_options(folder):
    from tests.support.backbones import tiny_backbone

    images, labels = stripes(80)
    np.savez(folder / "stripes.npz", x=images, y=labels)
    backbone = str(tiny_backbone(folder / "backbone"))
    return {"data": "stripes.npz", "backbone": backbone, "max_mean_macs": 4_000_000, "set": BRIEF}


def assert_image_options_held(out, candidates):
    model = ant_nas.load(out)
    assert model.trees[0].root.edge[0].spec.name == "timm_stages"
    assert model.costs["macs"]["single"] <= 4_000_000
    assert "exit" in {each.params["action"] for each in candidates}


def flags_of(options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if name != "set"]
    return flags + [f"--set={key}={value}" for key, value in options["set"].items()]
