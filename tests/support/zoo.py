"""Untrained models that between them have every built-in module and every kind of column."""

from functools import cache

import numpy as np
import pandas as pd
import torch

from ant_nas.api.model import Model
from ant_nas.export.c.inputs import c_input
from ant_nas.growth.actions.split import halve
from ant_nas.model.architecture import Architecture
from ant_nas.model.exits import is_exit, margin_of
from ant_nas.model.nodes import Branch
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import leaf_shares, likelihood_for
from ant_nas.predictor.storing.serialization import Member
from ant_nas.training.refining.scales import fit_scales
from tests.support.data import problem_of, stripes


def mixed_frame(n=200, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": random.normal(size=n),
            "b": random.normal(50, 10, n),
            "gappy": np.where(random.random(n) < 0.2, np.nan, random.normal(size=n)),
            "coded": np.where(random.random(n) < 0.1, -999, random.uniform(1, 9, n)),
            "town": random.choice(["New York", "Straße", "École", "McAllen", None], n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n), "D"),
            "opens": [f"{hour:02}:{minute:02}" for hour, minute in random.integers(24, size=(n, 2))],
            "kind": random.choice(["ant", "bee", "wasp", "moth", "fly"], n),
        }
    )
    return frame.assign(y=frame.a + random.normal(size=n), z=100 * random.normal(size=n))


def new_rows():
    """With a missing cell of each kind, an unseen category, other spellings and wild numbers."""
    frame = mixed_frame(40, seed=1)
    frame.loc[0, ["a", "day", "opens"]] = None
    frame.loc[1:7, "town"] = ["Paris", "NEW YORK", "ÉCOLE", "N/A", "mcallen", " McAllen", " ?"]
    frame.loc[6:8, "b"] = [1e30, -np.inf, -3e4]
    return frame


def raw_columns(frame):
    """As C and ONNX take them: dates as days, times as seconds, and a missing text as an empty one."""
    return frame[["a", "b", "gappy", "coded"]].assign(
        town=frame.town.fillna(""),
        day=(frame.day - pd.Timestamp(0)).dt.days,
        opens=pd.to_timedelta(frame.opens + ":00").dt.total_seconds(),
    )


def balanced(levels, router, solver, edge=()):
    if not levels:
        return {"edge": edge, "solver": solver}
    child = balanced(levels - 1, router, solver)
    return {"edge": edge, "router": router, "left": child, "right": child}


def module(name, **options):
    return {"name": name, **options}


DENSE = module("dense", width=7, layers=2, batch_norm=True, activation="gelu", dropout=0.1)
RAMPS = module("ramps", width=50)
WAVES = module("periodic", width=30, activation="tanh")
LOOKUP = {"lookup": "auto"}
MLP = module("mlp", width=5)
CONV = module("conv", width=5, downsample=True)
SEPARABLE = CONV | {"layers": 2, "residual": True, "separable": True, "pool_first": True}
MARGIN = module("exit_margin", solver=module("gap", grid=1))
TABLE_TREES = {
    "chain": balanced(0, None, MLP, [WAVES, DENSE]),
    "pack": balanced(4, "linear", "linear", [RAMPS | LOOKUP]),
    "mlps": balanced(3, MLP, MLP, [DENSE]) | {"right": balanced(0, None, MLP)},
    "stumps": balanced(2, "axis", "constant"),
    "edges": balanced(1, "gap", "gap", [DENSE | LOOKUP])
    | {"left": balanced(1, "axis", "linear", [RAMPS, WAVES])},
}
IMAGE_TREES = {
    "trunk": balanced(
        2, "gap", module("gap", grid=2), [CONV | {"pool_early": True}, CONV | {"strided": True}]
    ),
    "efficient": balanced(
        0, None, "gap", [CONV | {"layers": 3, "residual": True}, SEPARABLE, SEPARABLE | {"strided": True}]
    ),
    "all_cnn": balanced(1, "linear", MLP, [module("all_cnn", width=3)]),
    "exits": balanced(
        1, module("conv", width=3, dense_layers=2), "gap", [CONV | {"kernel": 2, "batch_norm": False}]
    )
    | {
        "right": balanced(1, MARGIN, "gap", [SEPARABLE])
        | {"right": balanced(1, "axis", "constant", [CONV | {"activation": "silu"}, DENSE])}
    },
}
CASES = [
    *((name, "classes") for name in TABLE_TREES),
    *((name, "images") for name in IMAGE_TREES),
    ("pack", "quantities"),
    ("stumps+mlps+pack", "classes"),
    ("edges+chain", "quantities"),
]


@cache
def problem(kind):
    if kind == "images":
        return problem_of(stripes())
    if kind == "classes":
        return problem_of(mixed_frame().drop(columns=["y", "z"]), "kind")
    return problem_of(mixed_frame().drop(columns="kind"), ["y", "z"])


def zoo_model(names, kind, precision="float32"):
    """`names` are those of the trees, joined by +. The precision "dynamic" is int8 without fixed scales."""
    architectures = [(TABLE_TREES | IMAGE_TREES)[name] for name in names.split("+")]
    return model_of(architectures, problem(kind).data, precision)


def model_of(architectures, data, precision):
    x = data.train.x(torch.arange(len(data.train)))
    torch.manual_seed(0)
    trees = [_tree(architecture, x, data.preprocessing) for architecture in architectures]
    for tree in trees:
        tree.root.set_precision("float32" if precision == "float32" else "int8")
        if precision == "int8":
            fit_scales(tree, x)
    return Model([Member(tree, leaf_shares(tree, data.train)) for tree in trees], data.preprocessing)


@torch.no_grad()
def _tree(architecture, x, preprocessing):
    likelihood = likelihood_for(preprocessing)
    likelihood.spread.fill_(0.7)
    shape = preprocessing.inputs.shape
    layout = str(preprocessing.inputs.feature_layout())
    edge = [each | {"lookup": layout} if "lookup" in each else each for each in architecture["edge"]]
    architecture = architecture | {"edge": edge}
    tree = Tree(shape, Architecture(**architecture).build(shape, likelihood), likelihood)
    tree.takes_bytes = preprocessing.inputs.front_end().takes_bytes
    for parameter in tree.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    for layer in tree.modules():
        if hasattr(layer, "momentum"):
            layer.momentum = 0.88  # In one pass, a batch norm learns most of its statistics.
    tree.train()(x)
    if isinstance(tree.eval().root, Branch):
        halve(tree.root, x)
    for path, node in tree.root.walk():
        if is_exit(node):
            margin_of(node).threshold += node.router(tree.features(path, x)).quantile(0.4)
    for part in tree.root.parts:
        if part.role == "router":  # so that no row lies on the median
            list(part.parameters())[-1] += 1e-2
    return tree


def inputs_for(kind):
    return stripes(24, seed=1)[0] if kind == "images" else new_rows()


def c_examples(model, n=24):
    """Made-up inputs, as the C file takes them."""
    random = np.random.default_rng(0)
    return np.stack([c_input(model._preprocessing.inputs).example(random)[0] for _ in range(n)])


def assert_agrees(outputs, model, data):
    """In int8, a float's last bit now and then rounds an activation the other way."""
    expected = (model.predict_proba if model.labels else model.predict)(data)
    unit = 1 if model.labels else expected.std(0)
    gaps = (np.abs(outputs - expected) / unit).max(1)
    assert np.mean(gaps < 1e-4) >= (0.8 if model.trees[0].root.precision == "int8" else 1), gaps
