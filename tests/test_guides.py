"""The guides' commands, in their order, with a few steps of training and stand-ins for what is downloaded.

tests/nni runs those of the guide to NNI, and tests/search/test_cluster.py those for several machines.
"""

import json
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import soundfile

import ant_nas
from ant_nas.cli import main
from ant_nas.data.signals.arrays import as_int16
from ant_nas.data.signals.simulated import simulated_gestures
from ant_nas.training import schedule
from tests.support.compilers import call
from tests.support.data import QUICK_TEACHER, blobs_frame, waves, write_class_folders
from tests.support.docs import ARDUINO, commands, snippets
from tests.support.services import need
from tests.support.signals import RATE, word, write_words

BRIEF = ["--trials=1", "--set=growth.max_leaves=2", "--set=refinement.final_factor=0"]
BRIEF += [f"--set={key}={value}" for key, value in QUICK_TEACHER.items()]

pytestmark = pytest.mark.usefixtures("here", "no_report")


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(schedule, "_steps", lambda *_: 3)


@pytest.fixture
def photos(here):
    need(find_spec("timm") and find_spec("onnxscript"), "the extras backbones and onnx")
    from tests.support.backbones import tiny_backbone

    write_class_folders(here / "photos", n=40)
    tiny_backbone(here / "resnet18.a1_in1k")  # a folder goes before a name on the hub


def follow(page, is_wanted=lambda words: True):
    """Run the page's commands, but for the servers."""
    for words in filter(is_wanted, commands(page)):
        for study in {"cifar10", "mnist"}.intersection(words):
            words = ["digits" if word == study else word for word in words] + ["--name", study]
        if words[0] != "dashboard":
            assert main(words + BRIEF * (words[0] == "search")) == 0, words


def runs_in(folder):
    return {path.parent.name: json.loads(path.read_text()) for path in folder.glob("runs/*/result.json")}


@pytest.mark.usefixtures("photos")
def test_the_readme(here):
    blobs_frame().rename(columns={"kind": "churn"}).to_csv("mine.csv", index=False)
    blobs_frame(5).drop(columns="kind").to_csv("new.csv", index=False)
    follow("README.md")
    assert runs_in(here).keys() == {"digits", "mine", "photos", "pretrained", "readable", "cifar10"}
    assert runs_in(here)["mine"]["teacher"]["synthetic_rows"] == 2000
    assert runs_in(here)["mine"]["best"]["refitted"]
    assert len(pd.read_csv("predictions.csv")) == 5
    assert {path.name for path in here.glob("model.*")} >= {"model.c", "model.h", "model.onnx"}


def test_from_a_table_to_a_device(here):
    frame = blobs_frame().set_axis(["moisture", "light", "soil", "state"], axis=1).replace({"red": "clay"})
    frame.to_csv("plants.csv", index=False)
    follow("c.md")
    assert runs_in(here)["plants"]["best"]["bytes"] <= 16_000
    (sketch,) = snippets("c.md", "cpp")
    (here / "sketch.cpp").write_text(ARDUINO + sketch + "int main() { setup(); loop(); }")
    call(here, "gcc", "-c", "plants.c")
    call(here, "g++", "sketch.cpp", "plants.o", "-o", "sketch")
    label, probability = call(here, here / "sketch").split()
    model, row = ant_nas.load("runs/plants"), {"moisture": 0, "light": 1, "soil": "clay"}
    assert label == model.predict(row)[0]
    assert float(probability) == pytest.approx(model.predict_proba(row).max(), abs=1e-3)


@pytest.mark.usefixtures("photos")
def test_a_few_photographs(here):
    write_class_folders(here / "new-photos", n=4, seed=1)
    follow("images.md")
    assert runs_in(here).keys() == {"photos", "from-scratch", "mnist"}
    assert len(pd.read_csv("answers.csv")) == 4
    assert (here / "photos.onnx").exists()


def test_a_rare_class_weights_and_intervals(here):
    debt, amount, noise = np.random.default_rng(0).normal(size=(3, 400))
    loans = {"debt": debt, "amount": np.exp(amount), "loan": np.where(debt + noise > 2, "bad", "good")}
    pd.DataFrame(loans).to_csv("loans.csv", index=False)
    pd.DataFrame({"area": amount, "price": np.exp(amount + noise / 3)}).to_csv("houses.csv", index=False)
    pd.DataFrame({"area": [0.5, 1]}).to_csv("for-sale.csv", index=False)
    follow("metrics.md")
    runs = runs_in(here)
    assert runs["loans"]["best"]["thresholds"]["bad"] != 0.5
    assert [runs[name]["weighted"] for name in ("loans", "by-amount", "by-class")] == [False, True, True]
    prices = pd.read_csv("prices.csv")
    assert (prices.price_lower < prices.price_upper).tolist() == [True, True]


def is_about_keywords(words):
    return any("keywords" in word for word in words)


def test_gestures(here):
    simulated_gestures(5, seconds=6).to_csv("wand.csv", index=False)
    simulated_gestures(1, seconds=2, seed=1).drop(columns="gesture").to_csv("new.csv", index=False)
    follow("signals.md", lambda words: not is_about_keywords(words))
    assert runs_in(here).keys() == {"gestures", "wand", "frugal"}
    assert runs_in(here)["frugal"]["best"]["macs"]["single"] <= 15_000
    assert pd.read_csv("labels.csv").end.tolist()[:2] == [2, 2.5]
    (sketch,) = snippets("signals.md", "cpp")
    sensor = (
        "struct { bool read(float *xyz) { xyz[0] = xyz[1] = 0; xyz[2] = 1; return true; } } accelerometer;"
    )
    main = "int main() { setup(); for (int n = 0; n < 150; n++) loop(); }"
    (here / "sketch.cpp").write_text("\n".join([ARDUINO, sensor, sketch, main]))
    call(here, "gcc", "-c", "wand.c")
    call(here, "g++", "sketch.cpp", "wand.o", "-o", "sketch")
    at_rest = ant_nas.load("runs/wand").predict(np.tile([0, 0, 1], (150, 1)))
    assert call(here, here / "sketch").split() == list(at_rest)
    assert len(at_rest) == 3


def test_keywords(here):
    write_words(here / "words")
    spoken = as_int16(np.pad(word("up", np.random.default_rng(1)), 2_000))
    soundfile.write("kitchen.wav", spoken, RATE)
    follow("signals.md", is_about_keywords)
    heard = pd.read_csv("heard.csv")
    assert list(heard) == ["file", "start", "end", "prediction", "prob_background", "prob_down", "prob_up"]
    (listener,) = snippets("signals.md", "c")
    main = f"""
        int main(void) {{
            static const int16_t samples[] = {{{",".join(map(str, spoken))}}};
            begin();
            hear(samples, {len(spoken)});
            printf("%f", stream.smoothed[2]);
        }}"""
    (here / "main.c").write_text(listener + main)
    call(here, "gcc", "-Wall", "-Werror", "main.c", "words.c", "-lm", "-o", "main")
    assert float(call(here, here / "main").split()[-1]) == pytest.approx(heard.prob_up.iloc[-1], abs=0.01)


def test_new_people_and_later_days(here):
    blobs_frame().rename(columns={"kind": "outcome"}).assign(patient=np.arange(300) % 30).to_csv(
        "visits.csv", index=False
    )
    arrivals = pd.date_range("2024-01-01", periods=70)
    waves(70).rename(columns={"y": "price"}).assign(arrival=arrivals).to_csv("bookings.csv", index=False)
    for path in list(write_class_folders(here / "scans", n=40).glob("*/*.png")):
        path.rename(path.with_stem(f"p{int(path.stem) % 10}_{path.stem}"))
    for words in commands("groups.md"):
        assert main([*words, *BRIEF, "--teacher=none"]) == 0, words
    runs = runs_in(here)
    assert [runs[name]["split"]["method"] for name in ("visits", "bookings", "scans")] == [
        "group",
        "time",
        "group",
    ]
    assert len(runs["visits"]["folds"]["each"]) == 5
    assert runs["bookings"]["best"]["scored_before_refit"]
