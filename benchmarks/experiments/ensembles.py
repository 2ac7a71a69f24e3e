"""One tree against the average of 8 from different seeds, single-path / multi-path."""

from harness import print_table

from experiments.lab import Lab, Order
from experiments.published import ENSEMBLES, MODELS


def row(lab: Lab, name: str) -> list[str]:
    members = lab.get([Order(name, seed=seed) for seed in range(8)])
    first = members[0]
    trees = [member.tree for member in members]
    (error, n_params) = ENSEMBLES[name]
    return [
        first.label,
        first.errors(),
        MODELS[name].error,
        first.errors(*trees),
        error,
        first.n_params(*trees),
        n_params,
    ]


def run(lab: Lab) -> None:
    print_table(
        ["Model", "One tree", "Published", "8 trees", "Published", "Their parameters", "Published"],
        (row(lab, name) for name in ENSEMBLES if name in lab.models),
    )
