"""NasExperiment, on its real engines."""

import json
import shutil
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest

import ant_nas
import ant_nas.nni
from tests.support.data import FIXTURES, LINEAR_LEAVES, QUICK, folded
from tests.support.processes import listening
from tests.support.services import free_port

pytestmark = pytest.mark.xdist_group("nni")


@pytest.fixture
def options(here):
    x, y = folded()
    pd.DataFrame(x, columns=["a", "b"]).assign(y=y).to_csv(here / "it's folded.csv", index=False)
    return {"data": "it's folded.csv", "target": "y", "seed": 3, "set": LINEAR_LEAVES}


@contextmanager
def experiment_of(options, strategy, evaluator=None, engine="sequential", **config):
    from nni.nas.experiment import NasExperiment, NasExperimentConfig

    config = NasExperimentConfig(engine, "simplified", "local" if engine == "ts" else None, **config)
    experiment = NasExperiment(ant_nas.nni.ANTSpace(**options), evaluator, strategy, config)
    try:
        with ant_nas.nni.loopback():
            experiment.run(free_port())
        yield experiment
    finally:
        experiment.stop()


def grown(options, out, **config):
    """The models that were submitted."""
    with experiment_of(options, ant_nas.nni.GrowthStrategy(out=out), **config) as experiment:
        return list(experiment.strategy.list_models(sort=False))


def assert_as_grow_would(out, options):
    """The manifest has the architecture, and the checksum of the weights."""
    ant_nas.grow(**options).save("expected")
    found, expected = (
        json.loads((path / "model.json").read_text()) for path in (out / "best", out.parent / "expected")
    )
    assert found == expected
    assert ant_nas.load(out).trees[0].depth > 0


def test_growth_gives_the_tree_of_grow_also_when_it_is_interrupted(here, options, monkeypatch):
    import nni

    report, reported = nni.report_final_result, []

    def report_until_the_sixth(metric):
        reported.append(metric)
        if len(reported) == 6:
            raise KeyboardInterrupt
        report(metric)

    with monkeypatch.context() as patch:
        patch.setattr(nni, "report_final_result", report_until_the_sixth)
        assert len(grown(options, "run")) == 6
    assert not (here / "run/best").exists()
    resumed = grown(options, "run")
    assert [(m.evaluator.arguments["step"], m.evaluator.arguments["action"]) for m in resumed[:2]] == [
        (3, "keep"),
        (3, "split"),
    ]
    assert resumed[0].metric == reported[5]
    assert_as_grow_would(here / "run", options)
    assert grown(options, "run") == []
    with pytest.raises(ant_nas.InputError, match=r"differ: seed \(3 before, 4 now\)"):
        grown(options | {"seed": 4}, "run")


def test_when_nnis_budget_ends_the_tree_is_refined_as_it_stands(options):
    assert len(grown(options | {"metric": "mae"}, "run", max_trial_number=4)) == 4
    assert len(ant_nas.load("run").trees[0].leaves()) == 2


def test_on_the_local_engine_a_leafs_candidates_run_side_by_side(here, options):
    options["set"] = LINEAR_LEAVES | {"growth.max_leaves": 2}
    strategy = ant_nas.nni.GrowthStrategy(out="my run")
    with experiment_of(options, strategy, engine="ts", trial_concurrency=2) as experiment:
        assert listening(psutil.Process(experiment._proc.pid)) == {"127.0.0.1"}
        root, keep, split = sorted(experiment.list_trial_jobs(), key=lambda job: job.sequenceId)
        assert {job.status for job in (root, keep, split)} == {"SUCCEEDED"}
        assert split.startTime < keep.endTime
        assert experiment.export_top_models(formatter="dict")[0]["node00"] == "0+router"
        assert [int(job.finalMetricData[0].parameterId) for job in (root, keep, split)] == [0, 1, 2]
    assert_as_grow_would(here / "my run", options)


@pytest.mark.parametrize("name", ["Random", "RegularizedEvolution"])
def test_nnis_own_strategies_search_the_same_space(options, name):
    from nni.nas import strategy

    evaluator, arguments = ant_nas.nni.TreeEvaluator(out="trees"), {}
    if name == "RegularizedEvolution":
        arguments = {"population_size": 3, "sample_size": 2, "mutation_prob": 0.5}
    searcher = getattr(strategy, name)(seed=0, **arguments)
    with experiment_of(options | {"set": QUICK}, searcher, evaluator, max_trial_number=6) as experiment:
        models = experiment.export_top_models(6)
    assert len(models) == 6
    assert 1 < len({evaluator.folder(model) for model in models}) == len({model.metric for model in models})
    best = ant_nas.load(evaluator.folder(models[0]))
    assert best.evaluate(options["data"])["single"]["nll"] == pytest.approx(-models[0].metric, abs=0.2)


def test_growth_that_the_first_release_began_goes_on_under_later_defaults(here, later_defaults):
    shutil.copytree(FIXTURES / "format-1", here, dirs_exist_ok=True)
    submitted = grown({"study": "kinds.yaml"}, "killed-strategy")
    assert submitted[0].evaluator.arguments["step"] == 1
    assert {leaf.solver.spec.name for leaf in ant_nas.load("killed-strategy").trees[0].leaves().values()} == {
        "linear"
    }


@pytest.mark.parametrize(
    "given",
    [{"backbone": "resnet18"}, {"max_mean_macs": 99}, {"teacher": "auto"}, {"set": {"max_bytes": 9999}}],
)
def test_what_the_space_cannot_honour_is_refused_with_the_reason(options, given):
    with pytest.raises(ant_nas.InputError, match=r"ANTSpace takes no \w+: .* with a search or OptunaTuner"):
        ant_nas.nni.ANTSpace(**options | given)


@pytest.mark.parametrize("name", ["growth.json", "tree.safetensors", "candidate-0-keep.safetensors"])
def test_a_users_file_in_the_folder_is_refused(here, options, name):
    (here / name).write_text("mine")
    with pytest.raises(ant_nas.InputError, match=f"{name} exists already"):
        grown(options, ".")
    assert (here / name).read_text() == "mine"
