"""`ant-nas nni-trial` outside an experiment, up to the tree that it would fit."""

import math
from types import SimpleNamespace

import pytest

import ant_nas.nni
from ant_nas.cli import main


class ReachedError(BaseException):
    pass


@pytest.fixture
def asked_of_fit(monkeypatch):
    def stop(problem, teacher, seeds, budget, device, recorder, configure):
        settings = configure(problem.study.settings)
        raise ReachedError(SimpleNamespace(settings=settings, seconds_left=budget.left))

    def ask(*flags):
        with pytest.raises(ReachedError) as reached:
            main(["nni-trial", "--study", "digits", *flags])
        return reached.value.args[0]

    monkeypatch.setattr("ant_nas.nni.hpo.trials.fit_model", stop)
    return ask


@pytest.mark.parametrize("flags", [("--time", "10h"), ("--set", "time=10h")])
def test_a_time_on_the_command_line_limits_the_tree(asked_of_fit, flags):
    assert asked_of_fit(*flags).seconds_left == pytest.approx(36_000, rel=0.1)


def test_a_space_that_an_earlier_release_wrote_still_sets_the_trials(asked_of_fit, table, monkeypatch):
    parameters = {"transformer.dense.dropout": 0.25, "transformer.dense.width": 50}
    monkeypatch.setattr("ant_nas.nni.hpo.trials.listed_parameters", lambda: parameters)
    asked = asked_of_fit("--study", "tabular", "--data", str(table), "--target", "kind")
    options = asked.settings.modules.transformer.options
    assert options == {"width": 50, "dropout": 0.25, "lookup": "auto", "activation": "relu"}


def test_the_studys_own_time_does_not(asked_of_fit):
    assert asked_of_fit().seconds_left == math.inf


def test_under_a_mean_cap_nni_and_the_trial_both_get_the_space_for_exits(asked_of_fit):
    offered = ant_nas.nni.search_space(study="digits", set={"space": "mnist", "max_mean_macs": 50_000})
    assert offered["growth.exit_reach"] == {"_type": "loguniform", "_value": [0.03, 0.2]}
    # The study's own 0.25 is brought into the space's range only where that has one.
    assert asked_of_fit("--set", "space=mnist", "--max-mean-macs", "50000").settings.growth.exit_reach == 0.2
    assert asked_of_fit("--set", "space=mnist").settings.growth.exit_reach == 0.25
