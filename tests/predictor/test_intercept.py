"""Calibration's intercept."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import ant_nas
from ant_nas.predictor.calibration.intercept import fit_intercept
from tests.support.data import LINEAR_LEAVES


def loans(n, seed, log_odds=0.0):
    debt, noise = np.random.default_rng(seed).logistic(size=(2, n))
    return pd.DataFrame({"debt": debt, "is_bad": debt + log_odds > noise})


@pytest.fixture(scope="module")
def trained():
    return ant_nas.grow(data=loans(4000, 0), target="is_bad", set=LINEAR_LEAVES | {"growth.max_leaves": 1})


def calibrated_on(frame, trained):
    model = copy.deepcopy(trained)
    preprocessing = model._preprocessing
    fit_intercept(model.trees[0], preprocessing.labelled(preprocessing.read(frame)))
    return model


def test_it_follows_a_class_that_has_become_rarer(trained):
    model = calibrated_on(loans(1000, 1, log_odds=-2), trained)
    later = loans(4000, 2, log_odds=-2)
    assert trained.predict_proba(later)[:, 1].mean() > later.is_bad.mean() + 0.2
    assert model.predict_proba(later)[:, 1].mean() == pytest.approx(later.is_bad.mean(), abs=0.03)


@pytest.mark.parametrize("seed", range(1, 6))
def test_it_leaves_a_calibrated_tree_alone(seed, trained):
    model = calibrated_on(loans(300, seed), trained)
    torch.testing.assert_close(model.trees[0].state_dict(), trained.trees[0].state_dict())


def test_a_grown_tree_gets_it_from_its_validation_rows():
    later = loans(1000, 1, log_odds=-2)
    settings = LINEAR_LEAVES | {"growth.max_leaves": 1}
    model = ant_nas.grow(data=loans(1000, 0), val_data=later, target="is_bad", set=settings)
    assert model.predict_proba(later)[:, 1].mean() == pytest.approx(later.is_bad.mean(), abs=0.02)
