"""Test error and parameters, single-path / multi-path."""

from harness import print_table

from experiments.lab import Lab
from experiments.published import MODELS


def run(lab: Lab) -> None:
    print_table(
        ["Model", "Leaves", "Error", "Published", "Parameters", "Published"],
        (
            [
                s.label,
                len(s.tree.leaves()),
                s.errors(),
                MODELS[name].error,
                s.n_params(),
                MODELS[name].n_params,
            ]
            for name, s in lab.each_model().items()
        ),
    )
