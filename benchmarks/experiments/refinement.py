"""Before and after refinement, which in the paper lowers the error, polarises routers and empties branches.

A decision is polarised if a router on a test row's path gives one side over 95%.
"""

import numpy as np
from harness import print_table

from ant_nas.data.rows import Rows
from ant_nas.model.tree import Tree
from ant_nas.predictor.trace import Trace
from experiments.lab import Lab


def polarised(tree: Tree, rows: Rows) -> str:
    trace = Trace.of(tree, rows)
    if not trace.branches:
        return "no router"
    decisions = np.concatenate([trace.left_probability(path) for path in trace.branches])
    return f"{np.mean(np.abs(decisions - 0.5) > 0.45):.0%}"


def run(lab: Lab) -> None:
    print_table(
        ["Model", "Error before", "After", "Polarised before", "After", "Leaves grown", "Pruned"],
        (
            [
                *(s.label, s.errors(s.before), s.errors()),
                *(polarised(s.before, s.test), polarised(s.tree, s.test)),
                *(len(s.before.leaves()), len(s.history.refinements[-1].pruned)),
            ]
            for s in lab.each_model().values()
        ),
    )
