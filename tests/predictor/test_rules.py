"""Routers in the user's own columns and units."""

import numpy as np
import pandas as pd
import pytest
import torch

from ant_nas.api.model import Model
from ant_nas.model.architecture import Architecture
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import likelihood_for
from ant_nas.predictor.storing.serialization import Member
from tests.support.data import blobs_frame, problem_of
from tests.support.trees import random_model

RANDOM = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "income": RANDOM.normal(50_000, 9_000, 400).round(-2),
        "home": RANDOM.choice(["Rent", "Own", "Other"], 400),
        "issued": (np.datetime64("2020-01-01") + RANDOM.integers(0, 900, 400)).astype(str),
        "rate": [f"{n}%" for n in RANDOM.integers(2, 30, 400)],
        "paid": RANDOM.choice(["yes", "no"], 400),
    }
)


@pytest.fixture(scope="module")
def preprocessing():
    return problem_of(LOANS, "paid").data.preprocessing


def forked(preprocessing, router, solver="linear"):
    """A model of one router, and that router's module."""
    leaf = {"solver": solver}
    shape = preprocessing.inputs.shape
    likelihood = likelihood_for(preprocessing)
    tree = Tree(
        shape, Architecture(router=router, left=leaf, right=leaf).build(shape, likelihood), likelihood
    )
    return Model([Member(tree, [0.5, 0.5])], preprocessing), tree.root.router.module.requires_grad_(False)


def obeys(condition):
    """Which loans meet a condition, read as a user would read it."""
    name, relation, value = condition.replace("is not", "≠").split(" ", 2)
    if relation in ("is", "≠"):
        return (LOANS[name] == value) == (relation == "is")
    read = pd.Timestamp if name == "issued" else lambda cell: float(str(cell).replace(",", "").rstrip("%"))
    return (LOANS[name].map(read) > read(value)) == (relation == ">")


@pytest.mark.parametrize("slope", [1, -1])
@pytest.mark.parametrize("feature", ["income", "home = rent", "issued", "rate"])
def test_a_threshold_is_stated_exactly_even_for_one_input(preprocessing, feature, slope):
    model, stump = forked(preprocessing, "axis")
    stump.votes[preprocessing.inputs.features.index(feature)] = 1
    stump.slope.fill_(slope)
    stump.threshold.fill_(0.3 if "=" in feature else 1.1)
    router = model.explain(LOANS[:1]).routers.iloc[0]
    assert np.isnan(router.agreement)
    assert list(obeys(router.rule)) == list(model.explain(LOANS).inputs.leaf == "L")
    assert router.rule in repr(model)


@pytest.mark.parametrize(("sign", "joint"), [(1, " and "), (-1, " or ")])
def test_a_surrogate_agrees_with_its_router_as_often_as_it_claims(preprocessing, sign, joint):
    model, module = forked(preprocessing, "linear")
    weight, bias = module.parameters()
    weight.zero_()
    bias.fill_(-2 * sign)
    weight[0, preprocessing.inputs.features.index("income")] = sign
    weight[0, preprocessing.inputs.features.index("home = rent")] = 3 * sign
    routers = model.explain(LOANS).routers
    first, second = map(obeys, routers.rule[0].split(joint))
    says_left = first & second if sign > 0 else first | second
    goes_left = routers.turn == "L"
    agreement = (says_left[goes_left].mean() + (~says_left[~goes_left]).mean()) / 2
    assert routers.agreement[0] == pytest.approx(agreement)
    assert agreement > 0.99
    assert model.explain(LOANS[:9]).routers.rule.isna().all()


@pytest.mark.parametrize("seed", range(2))
def test_the_reason_for_a_turn_is_the_cell_whose_absence_weakens_it_most(seed):
    frame = blobs_frame().drop(columns="colour")
    model = random_model(problem_of(frame, "kind"), seed)
    tree = model.trees[0]
    x = model._preprocessing.unlabelled(model._preprocessing.read(frame)).x(torch.arange(20))
    for router in model.explain(frame[:20]).routers.itertuples():
        path = router.node.replace("root", "")
        variants = x[router.row - 1] * torch.tensor([[1, 1], [0, 1], [1, 0]])
        logits = tree.node(path).router(tree.features(path, variants)).flatten()
        pulls = (logits[0] - logits[1:]) * (1 if router.turn == "L" else -1)
        name = "ab"[pulls.argmax()]
        if pulls.max() > 0:
            assert router.reason == f"{name} is {frame[name][router.row - 1]:g}"
        else:
            assert pd.isna(router.reason)


def test_the_reasons_of_a_wide_table_come_from_the_columns_that_matter():
    frame = pd.DataFrame(RANDOM.normal(size=(100, 50)).round(2)).add_prefix("x").assign(paid=LOANS.paid)
    model, module = forked(problem_of(frame, "paid").data.preprocessing, "linear")
    weight, bias = module.parameters()
    weight.copy_(torch.arange(50) == 47)
    bias.zero_()
    assert list(model.explain(frame).routers.reason) == [f"x47 is {value:g}" for value in frame.x47]


def test_a_column_of_yes_and_no_is_asked_about_in_its_own_words():
    preprocessing = problem_of(LOANS, "home").data.preprocessing
    model, stump = forked(preprocessing, "axis")
    stump.votes[preprocessing.inputs.features.index("paid")] = 1
    stump.slope.fill_(1)
    stump.threshold.fill_(-0.28)
    assert model.explain(LOANS[:1]).routers.rule[0] == "paid is yes"


def test_constant_leaves_show_their_answers_and_a_sure_router_is_not_blamed_for_them(preprocessing):
    model, stump = forked(preprocessing, "axis", "constant")
    stump.votes[preprocessing.inputs.features.index("home = rent")] = 1
    for leaf, sign in zip(model.trees[0].leaves().values(), (1, -1), strict=True):
        leaf.solver.module.answer.data = torch.tensor([0, sign * np.log(3) / 8], dtype=torch.float32)
    assert "answers yes (75%)" in repr(model)
    assert "answers no (75%)" in repr(model)

    def verdicts(slope):
        stump.slope.fill_(slope)
        return set(model.explain(LOANS).inputs.verdict)

    assert verdicts(10) == {"correct", "solver error"}
    assert verdicts(0.1) == {"correct", "routing error"}
