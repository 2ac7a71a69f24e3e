"""Test error on the path that the routers select, and on the least likely one."""

from harness import print_table

from ant_nas.predictor.trace import Trace
from experiments.lab import Lab, Specimen
from experiments.published import MODELS


def errors(specimen: Specimen) -> list[str]:
    trace = Trace.of(specimen.tree, specimen.test)
    return [specimen.figure(trace.at(trace.errors, leaf).mean()) for leaf in (trace.leaf, trace.least_likely)]


def run(lab: Lab) -> None:
    print_table(
        ["Model", "Leaves", "Selected", "Least likely", "Published"],
        (
            [specimen.label, len(specimen.tree.leaves()), *errors(specimen), MODELS[name].least_likely]
            for name, specimen in lab.each_model().items()
        ),
    )
