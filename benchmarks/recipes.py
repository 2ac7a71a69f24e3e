"""How much sooner the `fast` recipe reaches the validation error at which `paper` ends, on MNIST-C's modules.

    python benchmarks/recipes.py --data MNIST --out DIR

`paper` runs once, to its end. `fast` grows whole trees in ever longer times, until the mean of three seeds is
as good. Both are scored single-path on the validation rows that growth never saw.
"""

import itertools
import time
from statistics import fmean

from experiments.lab import Lab, Order
from harness import absolute, command_line, print_machine, print_table

import ant_nas
from ant_nas.predictor.scoring import score

STUDY = "ant-mnist-c"

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute)
    given = parser.parse_args()
    print_machine()
    (paper,) = Lab(given.out, {"mnist": given.data}, (STUDY,), True, "cpu", 1, ()).get([Order(STUDY)])
    rows = paper.problem.data.selection
    paper_seconds = paper.growth_seconds + paper.refinement_seconds
    goal = score([paper.tree], rows, "single")["error"]
    table = [["`paper`", f"{paper_seconds:.0f} s", f"{goal:.2%}", 1]]
    for limit in itertools.takewhile(lambda s: s < paper_seconds, (15 * 2**n for n in itertools.count())):
        started = time.perf_counter()
        errors = []
        for seed in range(3):
            model = ant_nas.grow(
                study=STUDY, data=given.data, time=limit, seed=seed, device="cpu", set="recipe=fast"
            )
            errors.append(score(model.trees, rows, "single")["error"])
        seconds = (time.perf_counter() - started) / 3
        table.append(["`fast`", f"{seconds:.0f} s", f"{fmean(errors):.2%}", f"{paper_seconds / seconds:.0f}"])
        if fmean(errors) <= goal:
            break
    print_table(["Recipe", "Time", "Validation error", "Times sooner"], table)
