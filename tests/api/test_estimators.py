import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ant_nas
from ant_nas import ANTClassifier, ANTRegressor
from tests.support import data
from tests.support.data import TINY, blobs_frame, folded

QUICK = data.QUICK | {"training.learning_rate": 0.03}
BRIEF = data.QUICK_TAUGHT | {"training.learning_rate": 0.03}
FLEETING = BRIEF | {"growth.min_steps": 2, "refinement.min_steps": 2, "refinement.refit_steps": 2}
FLEETING |= {"experimental.teacher_effort": 0.005, "experimental.max_synthetic_rows": 200}
"""Most checks ask about the interface, so for them the teacher, growth and the refit need only take place."""
ASK_FOR_ACCURACY = (
    *("check_classifiers_train", "check_classifiers_classes", "check_class_weight_classifiers"),
    *("check_classifiers_one_label", "check_classifiers_one_label_sample_weights", "check_regressors_train"),
)
EXCEPTIONS = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "In float32, a row's place in its batch can change the last digit. The check allows less.",
) | {"check_sample_weight_equivalence_on_dense_data": "Repeated rows change the split and the batches."}


@parametrize_with_checks(
    [ANTClassifier(set=BRIEF), ANTRegressor(set=BRIEF)], expected_failed_checks=lambda _: EXCEPTIONS
)
def test_scikit_learns_own_checks(estimator, check):
    if check.func.__name__ not in ASK_FOR_ACCURACY:
        estimator = clone(estimator).set_params(set=FLEETING)
    check(estimator)


def test_a_rows_prediction_depends_on_its_batch_only_by_rounding():
    x, y = folded()
    rows, fitted = np.random.default_rng(0).permutation(len(x))[:37], ANTRegressor(set=QUICK).fit(x, y)
    np.testing.assert_allclose(fitted.predict(x[rows]), fitted.predict(x)[rows], atol=1e-5)


def test_dataframes_cross_validation_and_joblib(tmp_path):
    x, y = blobs_frame().drop(columns="kind"), blobs_frame().kind.map({"ant": "10", "bee": "9", "wasp": "x"})
    assert cross_val_score(ANTClassifier(set=QUICK), x, y, cv=2).min() > 0.9
    fitted = ANTClassifier(set=QUICK, trials=2).fit(x, y)
    joblib.dump(fitted, tmp_path / "model.joblib")
    np.testing.assert_array_equal(
        joblib.load(tmp_path / "model.joblib").predict_proba(x), fitted.predict_proba(x)
    )
    fitted.model_.save(tmp_path / "model")
    assert list(ant_nas.load(tmp_path / "model").predict(x)) == list(fitted.predict(x))


def test_a_regressor_in_a_pipeline_with_intervals():
    x, y = folded()
    pipeline = make_pipeline(StandardScaler(), ANTRegressor(set=QUICK | {"refinement.min_steps": 200})).fit(
        x, y
    )
    assert pipeline.score(*folded(seed=1)) > 0.9
    lower, upper = pipeline[-1].predict_interval(pipeline[0].transform(x))
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.07)


def debts():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 2))
    return x, np.where(x[:, 0] + random.normal(0, 0.5, 300) > 1, "1", "0")


def test_a_scorer_that_takes_no_weights_goes_with_class_weights(caplog):
    def profit(truth, answers):
        return 5 * np.sum((truth == "1") & (answers == "1")) - np.sum(answers == "1")

    x, y = debts()
    fitted = ANTClassifier(metric=make_scorer(profit), class_weight="balanced", set=data.TINY).fit(x, y)
    (name,) = (name for name in fitted.model_.validation["single"] if "profit" in name)
    assert fitted.model_.validation["single"][name] > 0
    assert caplog.text.count("takes no sample_weight") == 1


@pytest.mark.parametrize("function", [lambda truth, answers: 0, lambda a, b, sample_weight=None: 0, f1_score])
def test_a_plain_metric_is_refused_with_the_remedy(function):
    with pytest.raises(ant_nas.InputError, match="make_scorer"):
        ANTClassifier(metric=function).fit(*debts())


def test_class_weights_are_found_for_labels_that_are_digits_as_text():
    x, y = debts()
    settings = data.TINY | {"training.learning_rate": 0.03}
    plain, by_text, by_number = (
        ANTClassifier(class_weight=each, set=settings).fit(x, y).predict_proba(x)
        for each in (None, {"1": 9}, {1: 9})
    )
    assert by_text[:, 1].mean() > plain[:, 1].mean() + 0.1
    np.testing.assert_array_equal(by_number, by_text)
    with pytest.raises(ant_nas.InputError, match="y has no label 2"):
        ANTClassifier(class_weight={2: 9}).fit(x, y)


def test_a_subclass_that_offers_few_parameters_keeps_the_others():
    class Capped(ant_nas.ANTClassifier):
        def __init__(self, cap=60):
            super().__init__(max_path_params=cap, set=TINY)
            self.cap = cap

    frame = blobs_frame()
    model = Capped().fit(frame.drop(columns="kind"), frame.kind).model_
    assert model.costs["n_params"]["max_path"] <= 60
