"""The benchmarks keep up with the code. Nothing is timed here."""

import argparse
import re
import runpy
import shlex
import sys
from functools import partial

import numpy as np
import pytest

from ant_nas.growth.machine import Growth
from ant_nas.training import loop, schedule
from benchmarks import harness
from benchmarks.machines import gpu
from tests.support.data import stripes
from tests.support.docs import PAGES, ROOT

BENCHMARKS = ROOT / "benchmarks"


def documented_commands():
    pages = "".join(path.read_text() for path in PAGES.values()).replace("\\\n", "")
    pages = pages.replace("scripts/check-gpu", "python -m benchmarks.machines.gpu")
    return re.findall(r"^python -m (benchmarks\.[^\n]*)", pages, re.MULTILINE)


def test_every_script_has_a_documented_command():
    scripts = [path for path in BENCHMARKS.rglob("*.py") if '"__main__"' in path.read_text()]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in scripts}
    documented = {command.split()[0] for command in documented_commands()}
    assert {name.removesuffix(".__main__") for name in modules} == documented


class Parsed(BaseException):
    pass


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("command", sorted(set(documented_commands())))
def test_a_script_imports_and_takes_its_documented_command(command, here, monkeypatch):
    parse = argparse.ArgumentParser.parse_known_args

    def parse_and_stop(parser, *arguments):
        raise Parsed(parse(parser, *arguments)[1])

    module, *words = shlex.split(command, comments=True)
    monkeypatch.setattr(sys, "argv", [module, *words])
    monkeypatch.setattr(argparse.ArgumentParser, "parse_known_args", parse_and_stop)
    with pytest.raises(Parsed) as stop:
        runpy.run_module(module, run_name="__main__")
    assert stop.value.args[0] == []


def test_a_search_replaces_only_a_folder_that_a_benchmark_began(here):
    (here / "mine").mkdir()
    (here / "mine/result.json").write_text("mine")
    with pytest.raises(FileExistsError):
        harness.search(here / "mine")
    assert (here / "mine/result.json").read_text() == "mine"


def test_the_check_of_a_gpu_keeps_what_it_measured_when_a_part_fails(here, monkeypatch):
    def fail(*_):
        raise RuntimeError("out of memory")

    x, y = stripes(40, (8, 8, 3))
    np.savez("stripes.npz", x=x, y=y)
    monkeypatch.setattr(gpu, "run_tests", lambda: print("the tests' figures"))
    monkeypatch.setattr(gpu, "compare_on_cifar10", fail)
    monkeypatch.setattr(gpu.workers, "finished_trials", lambda n_workers, *_: 2 + n_workers)
    monkeypatch.setattr(sys, "argv", ["gpu", "--device=cpu", "--cifar10=stripes.npz", "--output=out.md"])
    with pytest.raises(SystemExit, match="Failed: CIFAR-10"):
        gpu.main()
    written = (here / "out.md").read_text()
    assert all(
        each in written for each in ("No GPU", "the tests' figures", "out of memory", "| 2 | 4 | 1.33 |")
    )


def reproduce(monkeypatch, capsys, *words):
    """The rows of the table that an experiment prints, for small trees on images of stripes."""
    (x, y), (test_x, test_y) = stripes(120, (8, 8, 3)), stripes(40, (8, 8, 3), seed=1)
    np.savez("stripes.npz", x_train=x, y_train=y, x_test=test_x, y_test=test_y)
    small = [
        "growth.fixed=true",
        "growth.max_leaves=2",
        "growth.max_transformers=1",
        "training.batch_size=16",
    ]
    flags = ["--out", "lab", "--mnist", "stripes.npz", "--cifar10", "stripes.npz", "--device", "cpu"]
    monkeypatch.setattr(sys, "argv", ["paper", *words, *flags, *(f"--set={each}" for each in small)])
    monkeypatch.setattr(schedule, "_steps", lambda *_: 3)
    runpy.run_module("benchmarks.paper", run_name="__main__")
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    header, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    assert {len(row) for row in rows} == {len(header)}
    return rows


def test_the_experiments_share_their_trees_and_agree_on_them(here, monkeypatch, capsys):
    errors, paths, refinement, timing, hierarchy = (
        reproduce(monkeypatch, capsys, name, "--models", "ant-cifar10-c")[0]
        for name in ("errors", "paths", "refinement", "timing", "hierarchy")
    )
    assert len(list(here.glob("lab/*/times.json"))) == 1
    assert {row[0] for row in (errors, paths, refinement, timing, hierarchy)} == {"`ant-cifar10-c`, reduced"}
    assert errors[3] == "9.34 / 9.31"
    assert errors[2] == refinement[2]
    assert errors[2].startswith(f"{paths[2]} /")
    assert int(errors[1]) == int(refinement[5]) - int(refinement[6])
    assert (here / "lab/ant-cifar10-c.png").exists()


@pytest.mark.parametrize(("name", "n_trees"), [("ablations", 3), ("ensembles", 8)])
def test_an_experiment_grows_the_trees_that_it_compares(name, n_trees, here, monkeypatch, capsys):
    assert len(reproduce(monkeypatch, capsys, name, "--models", "ant-mnist-a")) == 1
    assert len(list(here.glob("lab/*/times.json"))) == n_trees


def test_a_stopped_experiment_goes_on_from_its_last_decision(here, monkeypatch, capsys):
    commit, steps = Growth.commit, []

    def stop_once(growth, candidates):
        steps.append(candidates[0].proposal.step)
        if len(steps) == 2:
            raise KeyboardInterrupt
        return commit(growth, candidates)

    monkeypatch.setattr(Growth, "commit", stop_once)
    with pytest.raises(KeyboardInterrupt):
        reproduce(monkeypatch, capsys, "errors", "--models", "ant-mnist-a")
    assert len(reproduce(monkeypatch, capsys, "errors", "--models", "ant-mnist-a")) == 1
    assert steps == [0, 1, 1]


def test_an_experiment_stopped_in_refinement_goes_on_from_its_last_check(here, monkeypatch, capsys):
    begun_at, flags = [], ["--models", "ant-mnist-a", "--set=experimental.n_checks=3"]

    def stop_after_two_steps(after_step, state):
        after_step(state)
        if state.n_steps == 2:
            raise KeyboardInterrupt

    def stop_once(*arguments, after_step, state, **options):
        begun_at.append(state.n_steps)
        if len(begun_at) == 1:
            after_step = partial(stop_after_two_steps, after_step)
        return loop.train(*arguments, after_step=after_step, state=state, **options)

    monkeypatch.setattr("ant_nas.training.refining.refinement.train", stop_once)
    with pytest.raises(KeyboardInterrupt):
        reproduce(monkeypatch, capsys, "errors", *flags)
    assert len(reproduce(monkeypatch, capsys, "refinement", *flags)) == 1
    assert begun_at == [0, 2]


def test_data_size_has_a_row_for_each_size(here, monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.paper.experiments.DATA_SIZES", (20, 50))
    assert [row[0] for row in reproduce(monkeypatch, capsys, "data-size")] == ["20", "50"]
    assert (here / "lab/data-size.png").exists()
