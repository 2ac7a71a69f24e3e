"""The report and the dashboard in a real Chromium."""

import json
import re
import shutil
import sys
import urllib.request
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect, sync_playwright

import ant_nas
from ant_nas.cli import main
from ant_nas.predictor.scoring.evaluation import leaf_shares, likelihood_for
from ant_nas.predictor.storing import store
from ant_nas.predictor.storing.serialization import Member
from ant_nas.report.tree.profile import Profile
from tests.support.data import FIXTURES, LINEAR_LEAVES, QUICK, TINY, blobs_frame, folded, problem_of, waves
from tests.support.processes import Command, listening, steered_search
from tests.support.services import free_port, need
from tests.support.trees import deep_tree

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=60_000)

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    path = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A page that reaches nothing but this machine, and on which no script may fail or open a dialog."""
    page, faults = browser.new_page(), []
    page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def regression_run(tmp_path_factory):
    settings = LINEAR_LEAVES | {"growth.min_steps": 40, "refinement.min_steps": 20, "split.test": 0}
    return ant_nas.run_search(data=folded(), trials=3, out=tmp_path_factory.mktemp("folded"), set=settings)


def test_drift_is_on_the_first_screen_and_a_groups_name_stays_text(page, tmp_path):
    frame = waves(600).assign(day=range(600), site=[f"{n // 20}{MARKUP}" for n in range(600)])
    frame["y"] += (frame.day - 480).clip(0) / 20
    settings = TINY | {"split.time": "day", "growth.max_leaves": 1, "refinement.final_factor": 0}
    ant_nas.run_search(data=frame, target="y", group="site", folds=2, trials=1, out=tmp_path, set=settings)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.get_by_text("The errors drift")).to_be_in_viewport(ratio=1)
    expect(page.locator("#drift svg")).to_be_in_viewport(ratio=1)
    expect(page.locator("#groups td").first).to_have_text(f"29{MARKUP}")
    expect(page.locator("#periods tr")).to_have_count(9)
    expect(page.locator("#folds tr")).to_have_count(3)


def markup_frame():
    return blobs_frame().replace("ant", MARKUP).rename(columns={"a": f"a{MARKUP}"})


@pytest.fixture(scope="module")
def markup_run(tmp_path_factory):
    return ant_nas.run_search(
        data=markup_frame(),
        target="kind",
        name=f"*[{MARKUP}",
        trials=1,
        out=tmp_path_factory.mktemp("markup"),
        set=QUICK,
    )


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("name", ["image_run", "table_run", "regression_run"])
def test_the_report_shows_the_run_offline(page, request, name):
    run, requests = request.getfixturevalue(name), []
    best, uri = run.summary["best"], (run.out / "report.html").as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.goto(uri)
    assert [url for url in requests if not url.startswith("data:")] == [uri]
    scores = (best["test"] or best["validation"])["single"]
    expect(page.locator(".tiles")).to_contain_text(
        f"{scores['error']:.2%}" if "error" in scores else f"{scores['rmse']:.4g}"
    )
    expect(page.locator("#verdict")).to_contain_text("Always answering")
    expect(page.locator("#comparison th", has_text="baseline")).to_be_visible()
    expect(page.locator("#answers")).to_contain_text("Residuals" if "mse" in scores else "Calibration")
    expect(page.locator("#columns")).to_have_count(int(name != "image_run"))
    assert fits_a_phone(page)
    expect(page.locator("#tree svg text", has_text="parameters on path")).to_have_count(best["leaves"])
    expect(page.locator("#paths tr")).to_have_count(best["leaves"] + 1)
    expect(page.locator("section:not(#effects) .chart svg")).to_have_count(5)
    expect(page.locator("#effects #decisions")).to_have_count(int(name != "image_run"))
    assert (page.locator("#tree image").count() > 0) == (name == "image_run")
    expect(page.locator("#search meter")).to_have_count(0)
    expect(page.locator("#search-verdict")).to_contain_text("first trial")
    assert (page.locator("#search svg text", has_text="within chance").count() > 0) == bool(
        run.summary["search"]["noise"]
    )

    for decision in json.loads((run.out / best["models"][0] / "history.json").read_text())["history"][
        "decisions"
    ]:
        page.locator("#slider").fill(str(decision["step"]))
        expect(page.locator(".step:visible .chosen td").first).to_have_text(decision["chosen"])
        for attempt in decision["attempts"]:
            expect(page.locator(".step:visible")).to_contain_text(f"{attempt['nll']:.4f}")


def test_the_report_shows_a_frontier_beside_a_linear_model_and_the_teacher(page, frontier_run):
    page.goto((frontier_run.out / "report.html").as_uri())
    points = frontier_run.summary["pareto"][::-1]
    names = [*(point["model"] for point in points), "a linear model", "the teacher"]
    expect(page.locator("#frontier td:first-child")).to_have_text(names)
    expect(page.locator("#frontier td:last-child").first).to_have_text(f"{points[0]['test_metric']:.4g}")
    for text in ("test MAE", "parameters a path", "a linear model", "the teacher"):
        expect(page.locator("#frontier svg text", has_text=text)).to_be_visible()
    assert fits_a_phone(page)


def test_the_report_of_a_readable_tree_has_its_text_its_effects_and_some_decisions(page, tmp_path):
    options = {"max_terms": 4, "teacher": "none", "trials": 1, "out": tmp_path}
    run = ant_nas.run_search(data=markup_frame(), target="kind", **options)
    assert main(["report", str(tmp_path)]) == 0
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("#rules pre").text_content() == repr(run.model)
    expect(page.locator("#effects .chart:has(svg) h3", has_text=f"a{MARKUP}")).to_be_visible()
    expect(page.locator("#decisions")).to_contain_text(f"a{MARKUP} is ")
    assert page.locator("img").count() == 0
    assert fits_a_phone(page)


def test_users_text_stays_text_in_a_report_written_again(page, markup_run):
    (markup_run.out / "report.html").unlink()
    assert main(["report", str(markup_run.out)]) == 0
    page.goto((markup_run.out / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(f"*[{MARKUP}")
    expect(page.locator("#tree")).to_contain_text(MARKUP)
    expect(page.locator("#classes")).to_contain_text(MARKUP)
    expect(page.locator("#columns")).to_contain_text(f"a{MARKUP}")
    assert page.locator("img").count() == 0
    assert fits_a_phone(page)


def test_a_tree_of_many_leaves_unfolds_to_the_last(page, markup_run, tmp_path):
    out = shutil.copytree(markup_run.out, tmp_path / "run")
    problem = problem_of(markup_frame(), "kind")
    rows, preprocessing = problem.data.train, problem.data.preprocessing
    tree = deep_tree(0, rows.x(torch.arange(len(rows))), likelihood_for(preprocessing), depth=9)
    store.save(out / "best", [Member(tree, leaf_shares(tree, rows))], preprocessing)
    profile = Profile.of(tree, preprocessing, rows)
    (out / markup_run.summary["best"]["models"][0] / "profile.json").write_text(profile.model_dump_json())
    assert main(["report", str(out)]) == 0

    page.goto((out / "report.html").as_uri())
    leaves = page.locator("#outline div.entry:visible")
    assert len(tree.leaves()) > 64 > page.locator("#tree svg text", has_text="parameters on path").count()
    expect(page.locator("#outline summary:visible")).to_have_count(7)
    page.locator("#outline summary:visible").last.click()
    expect(page.locator("#outline .entry:visible")).to_have_count(9)
    page.get_by_role("button", name="Unfold all").click()
    assert [text.split()[0] for text in leaves.all_inner_texts()] == list(tree.leaves())
    expect(page.locator("#outline summary").first).to_contain_text(profile.nodes[""].rule.text)
    assert page.locator("img").count() == 0
    assert fits_a_phone(page)
    page.get_by_role("button", name="Fold all", exact=True).click()
    expect(page.locator("#outline summary:visible")).to_have_count(1)


@pytest.mark.parametrize("name", ["run", "finished-run"])
def test_a_run_of_the_first_release_gets_a_verdict_from_what_it_has(page, name, tmp_path):
    out = shutil.copytree(FIXTURES / "format-1" / name, tmp_path / name)
    assert main(["report", str(out)]) == 0
    page.goto((out / "report.html").as_uri())
    expect(page.locator("#verdict")).to_contain_text("the model has")
    expect(page.locator("#comparison th")).to_have_count(2)
    expect(page.locator("#tree svg")).to_be_visible()
    expect(page.locator("#answers")).to_have_count(0)


def address_of(dashboard):
    return dashboard.until(lambda: re.search(r"http://\S+", dashboard.output), "an address")[0]


def test_a_trial_in_the_dashboard_has_its_picture_its_decisions_and_its_growth_study(
    page, markup_run, tmp_path
):
    with Command(tmp_path, "ant_nas", "dashboard", markup_run.out, "--port", 0) as dashboard:
        page.goto(f"{address_of(dashboard)}/trials?numbers=0")
        assert listening(dashboard.process) == {"127.0.0.1"}
        expect(page.get_by_role("columnheader", name="deepen")).to_be_visible()
        expect(page.get_by_role("cell", name="multiply-accumulates")).to_be_visible()
        page.wait_for_function("() => document.querySelector('img[alt*=tree]').naturalWidth > 0")
        assert page.locator("img[src=x]").count() == 0
        page.get_by_role("link", name=f"*[{MARKUP}/growth/0").click()
        page.wait_for_url(re.compile(r"/studies/3$"))
        expect(page.get_by_text("Study User Attributes")).to_be_visible()


def test_the_dashboard_opens_while_the_search_runs(table, here):
    (here / "hold-at-16").touch()
    with steered_search(here, "--trials", 1) as search:
        search.held()
        with Command(here, "ant_nas", "dashboard", "run", "--port", 0) as dashboard:
            study = json.load(urllib.request.urlopen(address_of(dashboard).replace("/dashboard/", "/api/")))
            assert (study["objective_names"], study["trials"][0]["state"]) == (["validation NLL"], "Running")
            (here / "hold-at-16").unlink()
            search.finish()


def test_plain_optuna_dashboard_lists_the_outer_study_and_the_growth_studies(page, table_run, tmp_path):
    port, program = free_port(), shutil.which("optuna-dashboard", path=str(Path(sys.executable).parent))
    with Command(tmp_path, program, f"sqlite:///{table_run.out}/optuna.db", "--port", port) as dashboard:
        dashboard.until(
            lambda: any(c.status == "LISTEN" for c in dashboard.process.net_connections()), "the server"
        )
        page.goto(f"http://127.0.0.1:{port}/")
        for name in ("1. tabular", "tabular/growth/0", "tabular/growth/1"):
            expect(page.get_by_text(name)).to_be_visible()
