"""A run with exits, as its report and its explanations tell it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_digits

import ant_nas
from ant_nas.model.exits import set_threshold
from ant_nas.model.modules.spec import Spec
from ant_nas.report.files import read_profile
from ant_nas.report.tree.text import describe_part
from ant_nas.search.run.folder import RunFolder

CAP = 12_000
BRIEF = {
    "growth.min_steps": 40,
    "growth.actions": ["exit"],
    "refinement.min_steps": 80,
    "refinement.epochs": 0,
    "refinement.final_factor": 0,
    "teacher": "none",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("exits")
    return ant_nas.run_search(study="digits", max_mean_macs=CAP, trials=1, out=out, set=BRIEF)


def test_the_report_marks_the_models_own_error_and_cost_on_the_curve(run):
    best = run.summary["best"]
    profile = read_profile(RunFolder(run.out), "trial-0")
    assert profile.trade_off.chosen == pytest.approx(
        (best["macs"]["single"], best["validation"]["single"]["error"])
    )
    assert profile.trade_off.chosen in profile.trade_off.points
    section = (run.out / "report.html").read_text().partition('id="exits"')[2].partition("</section>")[0]
    assert f"the cap is {CAP:,}" in section
    assert section.count('class="leaf"') == best["leaves"] > 1
    assert section.count("<img") == sum(len(node.examples) for node in profile.nodes.values()) > 12


def test_an_exit_is_taken_by_the_inputs_that_meet_its_rule(run):
    model = ant_nas.load(run.out)
    digits = load_digits().images[:300]
    routers = model.explain(digits).routers.query("node == 'root'")
    assert f"leaves if sure: {routers.rule[0]}" in repr(model)
    needed = float(re.search(r"at least (\S+) times", routers.rule[0])[1].replace(",", ""))
    set_threshold(model.trees[0].root, 0)  # so that the first leaf answers all
    second, top = np.sort(model.predict_proba(digits))[:, -2:].T
    leaves = (routers.turn == "L").to_numpy()
    assert (top / second)[~leaves].max() < 1.01 * needed
    assert (top / second)[leaves].min() > 0.99 * needed


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"start": 0, "stop": 2, "frozen": True}, "resnet18 stages 1–2, frozen"),
        ({"start": 3, "stop": 4, "frozen": False}, "resnet18 stage 4"),
    ],
)
def test_pretrained_stages_are_named_by_their_model(options, text):
    assert (
        describe_part(SimpleNamespace(spec=Spec(name="timm_stages", model="resnet18.a1_in1k", **options)))
        == text
    )
