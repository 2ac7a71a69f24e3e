"""The folder of a `GrowthStrategy` that an earlier release was killed in."""

import shutil

import ant_nas
import ant_nas.nni
from tests.support.data import FIXTURES
from tests.support.services import free_port


def submitted_by_growth(study, out):
    """The step and the action of each candidate."""
    from nni.nas.experiment import NasExperiment, NasExperimentConfig

    strategy = ant_nas.nni.GrowthStrategy(out=out)
    config = NasExperimentConfig("sequential", "simplified", None)
    experiment = NasExperiment(ant_nas.nni.ANTSpace(study=study), None, strategy, config)
    try:
        with ant_nas.nni.loopback():
            experiment.run(free_port())
        arguments = [model.evaluator.arguments for model in strategy.list_models(sort=False)]
    finally:
        experiment.stop()
    return [(each["step"], each["action"]) for each in arguments]


def test_a_half_grown_tree_of_format_2_grows_on_from_its_last_decision(here):
    """Its root has been split, and one candidate of the next step has been trained."""
    shutil.copytree(FIXTURES / "format-2", here, dirs_exist_ok=True)
    assert submitted_by_growth("strategy.yaml", "killed-strategy")[:2] == [(2, "keep"), (2, "split")]
    assert not list(here.glob("killed-strategy/candidate-*"))
    model = ant_nas.load("killed-strategy")
    assert model.labels == ["beans", "rye", "wheat"]
    assert model.trees[0].depth > 0
    assert model.evaluate("plots.csv")["single"]["error"] < 0.3
