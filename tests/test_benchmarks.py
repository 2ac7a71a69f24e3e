"""The benchmarks keep up with the code. Nothing is timed here."""

import argparse
import importlib
import re
import runpy
import shlex
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from ant_nas.cli.parser import build_parser
from ant_nas.growth.machine import Growth
from ant_nas.training import loop, schedule
from tests.support.data import stripes

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


def documented_commands():
    pages = "".join(path.read_text() for path in sorted(BENCHMARKS.parent.glob("docs/*.md")))
    return re.findall(r"python benchmarks/(\w+\.py[^`\n]*)", pages.replace("\\\n", ""))


def test_every_script_has_a_documented_command():
    scripts = {path.name for path in BENCHMARKS.glob("*.py") if '"__main__"' in path.read_text()}
    assert scripts == {command.split()[0] for command in documented_commands()}


class Parsed(BaseException):
    pass


@pytest.mark.parametrize("command", sorted(set(documented_commands()) - {"speed.py"}))
def test_a_script_imports_and_takes_its_documented_command(command, here, monkeypatch):
    parse = argparse.ArgumentParser.parse_known_args

    def parse_and_stop(parser, *arguments):
        raise Parsed(parse(parser, *arguments)[1])

    script, *words = shlex.split(command, comments=True)
    monkeypatch.setattr(sys, "argv", [script, *words])
    monkeypatch.setattr(argparse.ArgumentParser, "parse_known_args", parse_and_stop)
    monkeypatch.setattr(signal, "setitimer", lambda *_: None)
    with pytest.raises(Parsed) as stop:
        runpy.run_path(str(BENCHMARKS / script), run_name="__main__")
    monkeypatch.undo()
    build_parser().parse_args(["search", *stop.value.args[0]])  # what a script leaves is for its searches


def test_each_router_of_the_balanced_tree_halves_what_its_edge_passes_on():
    specimens = importlib.import_module("specimens")
    problem = specimens.noise(128)
    leaves, _ = specimens.balanced_tree(problem).root.route(problem.data.train.x(torch.arange(128)))
    assert torch.bincount(leaves).tolist() == pytest.approx([16] * 8, abs=3)


def test_both_sides_of_every_race_run(monkeypatch):
    speed = importlib.import_module("speed")
    monkeypatch.setattr(speed, "N_STEPS", 1)
    monkeypatch.setattr(speed, "race", lambda name, ours, baseline, n_laps: (name, ours(), baseline()))
    assert len({name for name, *_ in speed.measure(speed.noise(128))}) == 5


def reproduce(monkeypatch, capsys, *words):
    """The rows of the table that `reproduce.py` prints, for small trees on images of stripes."""
    (x, y), (test_x, test_y) = stripes(120, (8, 8, 3)), stripes(40, (8, 8, 3), seed=1)
    np.savez("stripes.npz", x_train=x, y_train=y, x_test=test_x, y_test=test_y)
    small = [
        "growth.fixed=true",
        "growth.max_leaves=2",
        "growth.max_transformers=1",
        "training.batch_size=16",
    ]
    flags = ["--out", "lab", "--mnist", "stripes.npz", "--cifar10", "stripes.npz", "--device", "cpu"]
    monkeypatch.setattr(sys, "argv", ["reproduce.py", *words, *flags, *(f"--set={each}" for each in small)])
    monkeypatch.setattr(schedule, "_steps", lambda *_: 3)
    runpy.run_path(str(BENCHMARKS / "reproduce.py"), run_name="__main__")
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

    monkeypatch.setattr("ant_nas.training.refinement.train", stop_once)
    with pytest.raises(KeyboardInterrupt):
        reproduce(monkeypatch, capsys, "errors", *flags)
    assert len(reproduce(monkeypatch, capsys, "refinement", *flags)) == 1
    assert begun_at == [0, 2]


def test_data_size_has_a_row_for_each_size(here, monkeypatch, capsys):
    monkeypatch.setattr(importlib.import_module("experiments.data_size"), "DATA_SIZES", (20, 50))
    assert [row[0] for row in reproduce(monkeypatch, capsys, "data-size")] == ["20", "50"]
    assert (here / "lab/data-size.png").exists()
