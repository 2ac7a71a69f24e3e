"""Metrics, their confidence intervals, thresholds and weights, against scikit-learn and brute force."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from ant_nas.common.errors import InputError
from ant_nas.predictor.calibration.tuning import tuned_thresholds
from ant_nas.predictor.scoring.confidence import confidence_intervals
from ant_nas.predictor.scoring.metrics import METRICS, measure
from ant_nas.predictor.scoring.predictions import Predictions
from ant_nas.training.batches import shuffled_positions
from tests.support.data import blobs_frame, problem_of


def calibrated(n_rows, prior, seed=0):
    """Rows whose classes are drawn from the probabilities given for them."""
    random = np.random.default_rng(seed)
    probabilities = np.array(prior) * np.exp(random.normal(0, 1, (n_rows, len(prior))))
    probabilities /= probabilities.sum(1, keepdims=True)
    truth = (random.random((n_rows, 1)) > probabilities.cumsum(1)).sum(1)
    log_probs = np.log(probabilities[np.arange(n_rows), truth])
    return Predictions(truth, probabilities, log_probs, positive=1 if len(prior) == 2 else None)


@pytest.mark.parametrize("prior", [(0.7, 0.3), (0.5, 0.3, 0.2)])
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 3, 200)])
def test_the_metrics_of_classes_are_scikit_learns(prior, weights):
    each = replace(calibrated(200, prior), weights=weights)
    y, guesses = each.truth, each.answers.argmax(1)
    is_binary = len(prior) == 2
    ranked = (y, each.answers[:, 1]) if is_binary else (np.eye(3)[y], each.answers)
    options = {"sample_weight": weights}
    assert measure(each) == pytest.approx(
        {
            "nll": metrics.log_loss(y, each.answers, **options),
            "error": metrics.zero_one_loss(y, guesses, **options),
            "balanced_error": 1 - metrics.balanced_accuracy_score(y, guesses, **options),
            "roc_auc": metrics.roc_auc_score(*ranked, **options),
            "average_precision": metrics.average_precision_score(*ranked, **options),
            "f1": metrics.f1_score(y, guesses, average="binary" if is_binary else "macro", **options),
        }
    )


def test_a_metric_that_the_rows_leave_undefined_is_absent():
    each = calibrated(50, (0.7, 0.3))
    assert list(measure(each.take(each.truth == 0))) == ["nll", "error", "balanced_error", "f1"]


def test_confidence_intervals_agree_with_the_textbooks():
    each = calibrated(1000, (0.7, 0.3))
    found = confidence_intervals(each)
    n_wrong = int((each.decisions != each.truth).sum())
    assert found["error"] == pytest.approx(stats.binomtest(n_wrong, 1000).proportion_ci(method="wilson"))
    assert np.ptp(found["nll"]) == pytest.approx(2 * 1.96 * stats.sem(each.log_probs), rel=0.35)
    perfect = confidence_intervals(each.take(each.decisions == each.truth))
    assert perfect["f1"][0] < perfect["f1"][1] == pytest.approx(1)


def test_the_threshold_for_balanced_error_is_near_the_rare_class_share():
    each = calibrated(4000, (0.95, 0.05))
    thresholds = tuned_thresholds(each, METRICS["balanced_error"])
    assert thresholds[1] == pytest.approx(each.truth.mean(), rel=0.3)
    assert tuned_thresholds(each, METRICS["roc_auc"]) is None


def test_thresholds_lower_the_balanced_error_of_many_classes_on_new_rows():
    metric = METRICS["balanced_error"]
    seen, new = (calibrated(3000, (0.85, 0.1, 0.05), seed) for seed in (0, 1))
    assert metric(replace(new, thresholds=tuned_thresholds(seen, metric))) < metric(new) - 0.1


def test_rows_are_drawn_as_often_as_their_weights_say():
    rows = problem_of(blobs_frame(), "kind").data.train.take(np.arange(4))
    positions = shuffled_positions(replace(rows, weights=torch.tensor([1.0, 1, 2, 12])), 4)
    torch.manual_seed(0)
    drawn = torch.cat([next(positions) for _ in range(400)])
    assert (drawn.bincount() / len(drawn)).tolist() == pytest.approx([1 / 16, 1 / 16, 1 / 8, 3 / 4], abs=0.02)


@pytest.mark.parametrize(
    ("cell", "message"),
    [(-1, "'-1' is not a weight"), (None, "the weight is missing"), ("lots", "'lots' is not a weight")],
)
def test_a_bad_weight_is_refused_by_its_row(cell, message):
    frame = blobs_frame().assign(w=[1] * 6 + [cell] + [1] * 293)
    with pytest.raises(InputError, match=f"row 7, column 'w': {message}"):
        problem_of(frame, "kind", **{"data.weight": "w"})


def test_weights_are_no_feature_and_balanced_classes_count_the_same():
    frame = blobs_frame().assign(w=np.arange(300) % 4)
    problem = problem_of(frame, "kind", **{"data.weight": "w", "data.class_weight": "balanced"})
    train = problem.data.train
    assert "w" not in problem.data.preprocessing.inputs.features
    assert len(train) + len(problem.data.validation) + len(problem.test) == 225
    totals = train.y.bincount(train.weights)
    assert totals.tolist() == pytest.approx([totals.mean().item()] * 3, rel=1e-5)


def test_a_threshold_for_the_error_needs_more_than_the_luck_of_a_hundred_rows():
    def calibrated(n_rows, seed, bias=0.0):
        random = np.random.default_rng(seed)
        log_odds = random.normal(0, 1.5, n_rows)
        truth = (random.random(n_rows) < expit(log_odds)).astype(int)
        return Predictions(truth, expit(np.outer(log_odds + bias, [-1, 1])), np.zeros(n_rows), positive=1)

    lucky = [tuned_thresholds(calibrated(100, seed), METRICS["error"]) for seed in range(20)]
    assert sum(thresholds is not None for thresholds in lucky) <= 2
    assert tuned_thresholds(calibrated(400, 0, bias=2), METRICS["error"])[1] == pytest.approx(
        expit(2), abs=0.07
    )
