"""The winner against the first trial."""

import shutil

import numpy as np
import pytest
from scipy import stats

import ant_nas
from ant_nas.config.study import load_study
from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.predictor.scoring.confidence import paired_margin
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.predictor.scoring.predictions import Predictions
from ant_nas.report.figures import search_sentences
from ant_nas.report.html import _importances
from ant_nas.search import verdict
from tests.search.test_planner import entry
from tests.support.data import QUICK_TAUGHT, TINY, Oracle, waves

pytestmark = pytest.mark.usefixtures("no_report")


def search(out, settings=TINY, **options):
    return ant_nas.run_search(data=waves(), target="y", out=out, set=settings, **{"trials": 1} | options)


def with_losses(losses):
    return Predictions(np.zeros(len(losses), int), np.ones((len(losses), 2)) / 2, -losses)


def test_the_margin_is_that_of_a_paired_test_and_widens_for_rows_that_belong_together():
    random = np.random.default_rng(0)
    groups = np.arange(2000) // 100
    hardness = random.normal(0, 10, 2000)
    gains = random.normal(0, 0.1, 2000) + random.normal(0, 0.1, 20)[groups]
    pair = with_losses(hardness), with_losses(hardness + gains)

    def margin_of(values):
        low, high = stats.ttest_1samp(values, 0).confidence_interval()
        return (high - low) / 2

    nll = METRICS["nll"]
    assert paired_margin(nll, *pair, INDEPENDENT) == pytest.approx(margin_of(gains), rel=0.35)
    by_group = paired_margin(nll, *pair, Splitter(0, groups=groups))
    assert by_group == pytest.approx(margin_of(gains.reshape(20, 100).mean(1)))
    assert paired_margin(nll, *pair, Splitter(0, groups=np.zeros(2000))) is None


def test_a_longer_refinement_is_found_better_on_the_test_rows_which_are_scored_once(
    tmp_path, monkeypatch, caplog
):
    test = waves(200, seed=1)
    settings = TINY | {"refinement.final_factor": 8}
    result = search(tmp_path, settings, test_data=test, metric="r2")
    found = result.summary["search"]
    first = ant_nas.load(tmp_path / "models/trial-0").evaluate(test)["single"]["r2"]
    assert (found["first"], found["winner"]) == (first, result.model.evaluate(test)["single"]["r2"])
    assert 0 < found["confidence"][0] < found["winner"] - first < found["confidence"][1]
    text = " ".join(search_sentences(result.summary))
    assert "On the test rows, the winner is better than the first trial: R²" in text
    assert "that trial's own tree after a longer refinement." in text

    with monkeypatch.context() as patch:
        patch.setattr(verdict, "predictions_of", None)
        assert search(tmp_path, settings, test_data=test, metric="r2").summary["search"] == found

    shutil.rmtree(tmp_path / "models/trial-0")
    assert search(tmp_path, settings, test_data=test[:50], metric="r2").summary["search"] is None
    assert "not compared with the first trial" in caplog.text


def test_without_test_rows_the_tree_from_before_the_refit_is_compared(tmp_path):
    result = search(tmp_path, QUICK_TAUGHT | {"split.test": 0}, teacher=Oracle()).summary
    assert result["best"]["refitted"]
    assert not result["search"]["refitted"]
    assert result["search"]["winner"] == result["best"]["validation"]["single"]["rmse"]
    assert search_sentences(result)[-1] == "Those rows chose the winner, so they flatter it."


def test_a_first_trial_that_wins_is_not_compared_with_itself(tmp_path):
    result = search(tmp_path, TINY | {"refinement.final_factor": 0}).summary
    found = result["search"]
    assert (found["outcome"], found["difference"], found["confidence"]) == ("same", 0, None)
    assert search_sentences(result) == ["The winner is the first trial's model, from trial 0, unchanged."]


@pytest.mark.parametrize(
    ("added_loss", "margin", "outcome"),
    [(-2, 1, "better"), (2, 1, "worse"), (-1, 2, "unclear"), (0, 0, "unclear"), (-2, None, "unclear")],
)
def test_only_a_difference_beyond_the_margin_counts(added_loss, margin, outcome):
    assert verdict._outcome(added_loss, margin) == outcome


def test_parameters_are_ranked_only_from_many_trials_that_differ_beyond_chance():
    start = load_study("digits", {}).space.start()
    name = next(name for name in start if name.endswith("width"))
    trials = [entry(n, n / 30, params=start | {name: start[name] + 4 * (n < 10)}) for n in range(30)]
    assert list(_importances(trials, noise=0.5)) == [name]
    assert _importances(trials, noise=1) == _importances(trials[:29], noise=0.5) == {}
