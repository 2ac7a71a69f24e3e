import gc
import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side, and their models are tiny
os.environ["HF_HUB_OFFLINE"] = "1"  # no test downloads a backbone
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # nor reports to anyone
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # they start a hundred processes
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent / "support/startup"), os.environ.get("PYTHONPATH")])
)

import pytest

import ant_nas
from ant_nas.config import yaml_files
from ant_nas.config.recipes import RECIPES
from ant_nas.training import schedule
from tests.support.data import FRONTIER, QUICK, QUICK_TEACHER, TINY, blobs_frame, stripes
from tests.support.services import PostgreSQL
from tests.support.shortcuts import take_shortcuts

gc.set_threshold(50_000)  # sweeping the objects of torch and the other libraries is slow

LONGEST_GROUPS = ["nni", "postgresql", "browser", "tests.training.test_simulated_gpu"]
"""They begin first, so that none is left to run alone at the end."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a module's fixture run in one process, so that it is built once."""
    for item in items:
        shares = any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values())
        if shares and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))
    items.sort(key=_rank)


def _rank(item):
    """After the longest groups come the other groups, and then the single tests, which even out the end."""
    group = item.get_closest_marker("xdist_group")
    if group and group.args[0] in LONGEST_GROUPS:
        return LONGEST_GROUPS.index(group.args[0])
    return len(LONGEST_GROUPS) + (group is None)


def pytest_collection_finish():
    gc.freeze()  # What has been imported by now stays, and need never be swept.


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    os.environ["ANT_NAS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("ANT_NAS_STORAGE", None)
    take_shortcuts()


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def no_report(monkeypatch):
    """For tests of many small searches, in which drawing the report would take half of the time."""
    monkeypatch.setattr("ant_nas.api.searching.try_to_write_report", lambda run, data: None)


@pytest.fixture
def brief_defaults(monkeypatch):
    """For examples that must run as they are written: a few steps of each training, and a quick teacher."""
    read = yaml_files.read

    def read_with_a_brief_refit(path):
        content = read(path)
        if taught := content.get("recipes", {}).get("fast", {}).get("taught"):
            taught.setdefault("refinement", {})["refit_steps"] = QUICK_TEACHER["refinement.refit_steps"]
        return content

    monkeypatch.setattr(schedule, "_steps", lambda *_: 3)
    monkeypatch.setattr(yaml_files, "read", read_with_a_brief_refit)
    for key in ("teacher_effort", "max_synthetic_rows"):
        monkeypatch.setitem(RECIPES["fast"]["experimental"], key, QUICK_TEACHER[f"experimental.{key}"])


@pytest.fixture
def table(here):
    """`blobs.csv` in the working directory, with the target `kind`."""
    blobs_frame().to_csv(here / "blobs.csv", index=False)
    return here / "blobs.csv"


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("table") / "run"
    return ant_nas.run_search(data=blobs_frame(), target="kind", trials=2, out=out, set=TINY)


@pytest.fixture(scope="session")
def image_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("images") / "run"
    return ant_nas.run_search(data=stripes(), trials=1, out=out, set=QUICK)


@pytest.fixture(scope="session")
def frontier_run(tmp_path_factory):
    return ant_nas.run_search(out=tmp_path_factory.mktemp("frontier") / "run", **FRONTIER)


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def later_defaults(monkeypatch):
    """A later release, whose recipe and bundled files have other values."""
    read = yaml_files.read

    def read_later_files(path):
        content = read(path)
        if yaml_files.is_bundled(path):
            content["modules"]["solver"] = "mlp"
        return content

    monkeypatch.setattr(yaml_files, "read", read_later_files)
    monkeypatch.setitem(RECIPES["fast"]["experimental"], "balance", 0.5)
    monkeypatch.setitem(RECIPES["fast"]["experimental"], "train_keep", False)
