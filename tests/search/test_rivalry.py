"""A brief trial that leads the first one records how much of a lead chance could give."""

import numpy as np
import pytest

import ant_nas
from tests.support.data import stripes

pytestmark = pytest.mark.usefixtures("here", "no_report")

# The first trial has the first rate, at which it learns next to nothing.
SPACE = {"training": {"learning_rate": [1e-6, 0.02]}, "portfolio": [{"training.learning_rate": 0.02}]}
BRIEF = {
    "growth.max_leaves": 1,
    "growth.min_steps": 2,
    "refinement.min_steps": 20,
    "refinement.final_factor": 0,
}


def test_a_leading_rival_has_the_paired_margin_of_the_two_saved_trees():
    x, y = held_out = stripes(seed=1)
    result = ant_nas.run_search(data=stripes(), val_data=held_out, trials=2, set=BRIEF | {"space": SPACE})
    first, rival = result.study.trials
    assert rival.value < first.value
    assert "noise" not in first.user_attrs

    models = [ant_nas.load(result.out / "models" / f"trial-{n}") for n in range(2)]
    losses = [-np.log(model.predict_proba(x)[np.arange(len(y)), y]) for model in models]
    standard_error = np.std(losses[1] - losses[0]) / np.sqrt(len(y))
    assert rival.user_attrs["noise"] == pytest.approx(2 * standard_error, rel=0.5)
