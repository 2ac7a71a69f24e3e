"""Test error on the path that the routers select, and on the least likely one."""

from harness import print_table

from ant_nas.predictor.trace import Trace
from experiments.lab import Lab, Specimen
from experiments.published import MODELS


def errors(specimen: Specimen) -> list[str]:
    tree = specimen.tree
    trace = Trace.of(specimen.tree, specimen.test)
    least_likely = trace.mixture.log_reach.argmin(1).numpy()
    answers = trace.at(trace.answers), trace.at(trace.answers, least_likely)
    return [specimen.figure(tree.likelihood.errors(each, specimen.test.y).mean().item()) for each in answers]


def run(lab: Lab) -> None:
    print_table(
        ["Model", "Leaves", "Selected", "Least likely", "Published"],
        (
            [specimen.label, len(specimen.tree.leaves()), *errors(specimen), MODELS[name].least_likely]
            for name, specimen in lab.each_model().items()
        ),
    )
