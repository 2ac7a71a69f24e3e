"""The short cuts of fitting terms give what plain least squares gives."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from ant_nas.api.options import SearchOptions
from ant_nas.data.tables.columns import DateColumn, NumberColumn, TimeColumn
from ant_nas.data.tables.knots import evaluate_term, knots_of, roundest
from ant_nas.model.terms import Form, Term
from ant_nas.predictor.explaining.cells import value_text
from ant_nas.training.terms.formulas import solve, values_of
from ant_nas.training.terms.offers import MIN_SUPPORT
from ant_nas.training.terms.questions import promising_questions
from ant_nas.training.terms.stepwise import Stepwise
from ant_nas.training.terms.task import Task
from tests.readable.tables import with_target


def task_of(kind, seed):
    frame, targets = with_target(kind, n=250, seed=seed)
    frame = frame[["age", "income", "home", "smokes", *targets]]
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(frame))
    problem = SearchOptions(data=frame, target=targets, max_terms=4, teacher="none", weight=weights).problem()
    return Task.of(problem.data, problem.study.settings.training, seed)


def squares(terms, sample):
    roots = np.sqrt(sample.weights)[:, None]
    design = roots * np.vstack([np.ones(len(sample)), values_of(terms, sample.inputs)]).T
    responses = roots * sample.targets.T
    return np.square(responses - design @ np.linalg.lstsq(design, responses, rcond=None)[0]).sum() / 2


def terms_of_numbers(sample):
    for number in sample.vocabulary.numbers:
        yield Term((number.feature,), Form.LINE, number.typical)
        for knot in number.knots.tolist():
            above = sample.weights @ evaluate_term(Term((number.feature,), Form.STEP, knot), sample.inputs)
            if min(above, sample.weights.sum() - above) >= MIN_SUPPORT:
                forms = [(Form.STEP, 1), (Form.HINGE, 1), (Form.HINGE, -1)]
                yield from (Term((number.feature,), form, knot, sign) for form, sign in forms)


@pytest.mark.parametrize("seed", range(3))
def test_each_added_term_is_as_good_as_any_of_a_number(seed):
    sample = task_of("two quantities", seed).sample
    stepwise = Stepwise(sample, sample.weights, sample.targets, penalty=1e-9)
    before = ()
    for size in (1, 2, 3):
        terms, cost = stepwise.forward(size)
        assert terms[:-1] == before
        assert cost == pytest.approx(squares(terms, sample))
        assert cost <= min(squares([*before, each], sample) for each in terms_of_numbers(sample)) + 1e-6
        before = terms
    assert stepwise.select(3).cost <= cost


@pytest.mark.parametrize("seed", range(3))
def test_a_questions_score_is_what_refitting_both_sides_saves(seed):
    sample = task_of("quantity", seed).sample
    terms = Stepwise(sample, sample.weights, sample.targets, penalty=1e-9).forward(2).terms
    ranked = promising_questions(sample, values_of(terms, sample.inputs), sample.weights, sample.targets, 10)
    assert len(ranked) == 5
    for score, question in ranked:
        goes_right = evaluate_term(question, sample.inputs) > 0
        sides = sum(squares(terms, sample.take(here)) for here in (goes_right, ~goes_right))
        assert score == pytest.approx(squares(terms, sample) - sides, rel=0.02, abs=0.02)


def test_the_coefficients_of_classes_are_a_logistic_regressions():
    task = task_of("three classes", 0)
    sample = task.sample
    terms = list(next(combinations([t for t in terms_of_numbers(sample) if t.form == Form.LINE], 4)))
    formula = solve(terms, sample, task.loss, np.zeros_like(sample.targets))
    values = values_of(terms, sample.inputs).T
    values /= values.std(0)
    plain = LogisticRegression(C=16).fit(values, sample.targets.argmax(0), sample_weight=sample.weights)
    odds = np.exp(formula(sample.inputs))
    assert pytest.approx(plain.predict_proba(values), abs=0.01) == (odds / odds.sum(0)).T


@pytest.mark.parametrize(
    ("column", "low", "high", "text"),
    [
        (NumberColumn(name=""), 40_730, 41_260, "41,000"),
        (NumberColumn(name=""), 3, 4, "3"),
        (NumberColumn(name=""), -0.3, 2, "0"),
        (NumberColumn(name=""), -0.1271, -0.1242, "-0.125"),
        (NumberColumn(name="", per_cent=True), 0.118, 0.123, "12%"),
        (DateColumn(name="", cycles={}), 18_600, 18_700, "2021-01-01"),
        (DateColumn(name="", cycles={}), 18_650, 18_670, "2021-02-01"),
        (TimeColumn(name="", is_clock=True), 37_000, 38_000, "10:30:00"),
    ],
)
def test_a_knot_is_the_plainest_value_in_its_gap(column, low, high, text):
    assert value_text(column, roundest(column, low, high)) == text


@pytest.mark.parametrize("seed", range(5))
def test_knots_rise_and_part_the_values_evenly(seed):
    random = np.random.default_rng(seed)
    values = (random.lognormal(size=3000) * 10.0 ** random.integers(-9, 9) * (-1) ** seed).astype(np.float32)
    knots = knots_of(NumberColumn(name=""), values, 20)
    assert len(knots) == 20
    assert (np.diff(knots) > 0).all()
    assert np.bincount(np.searchsorted(knots, values)).max() <= 2 * len(values) / 21 + 1
