"""How often the 95% confidence intervals cover the true score, when errors depend on each other.

Each simulated test set has a known true error or MAE. "By row" is the interval that takes the rows for
independent. An interval that is withheld, for too few groups or periods, counts neither way.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.predictor.scoring.confidence import confidence_interval
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.predictor.scoring.predictions import Predictions
from benchmarks.harness import command_line, kept, machine, print_table

N_ROWS = 2_000
TRUE_ERROR = 0.12
SHARED = 0.3
"""This share of the variance of a row's difficulty comes from its group or its period."""
LOG_SPREAD = 0.8
"""The logarithm of an absolute error has this deviation."""


class Sample(NamedTuple):
    shared: np.ndarray
    """Each row's part of a standard normal that it has in common with others."""
    splitter: Splitter


def in_groups(n_groups: int, random: np.random.Generator, *, are_even: bool = True) -> Sample:
    sizes = np.ones(n_groups) if are_even else random.lognormal(0, 1, n_groups)
    groups = random.choice(n_groups, N_ROWS, p=sizes / sizes.sum())
    return Sample(random.normal(size=n_groups)[groups], Splitter(0, groups=groups))


def in_time(memory: int, random: np.random.Generator) -> Sample:
    """The correlation between two rows falls by a factor of e over `memory` rows."""
    decay = np.exp(-1 / memory)
    shocks = random.normal(size=N_ROWS) * np.sqrt(1 - decay**2)
    shocks[0] = random.normal()
    return Sample(signal.lfilter([1], [1, -decay], shocks), Splitter(0, times=np.arange(N_ROWS)))


def independent(splitter: Splitter, random: np.random.Generator) -> Sample:
    return Sample(random.normal(size=N_ROWS), splitter)


CASES: dict[str, Callable[[np.random.Generator], Sample]] = {
    **{f"{n} groups": partial(in_groups, n) for n in (4, 6, 20, 100)},
    "20 uneven groups": partial(in_groups, 20, are_even=False),
    **{f"time, memory {n}": partial(in_time, n) for n in (10, 50, 200)},
    "independent": partial(independent, INDEPENDENT),
    "independent, in 20 groups": partial(independent, Splitter(0, groups=np.arange(N_ROWS) % 20)),
    "independent, with times": partial(independent, Splitter(0, times=np.arange(N_ROWS))),
}


def predictions_for(metric: str, difficulty: np.ndarray) -> tuple[Predictions, float]:
    """Return answers whose errors follow the rows' standard normal difficulty, and their true score."""
    unused = np.zeros(N_ROWS)
    if metric == "error":
        is_wrong = difficulty > stats.norm.isf(TRUE_ERROR)
        return Predictions(is_wrong.astype(int), np.tile([0.9, 0.1], (N_ROWS, 1)), unused), TRUE_ERROR
    errors = np.exp(LOG_SPREAD * difficulty)
    return Predictions(errors[:, None], unused[:, None], unused), np.exp(LOG_SPREAD**2 / 2)


def simulate(case: str, metric: str, n_repeats: int) -> dict[str, float]:
    own = []
    by_row = []
    for seed in range(n_repeats):
        random = np.random.default_rng(seed)
        shared, splitter = CASES[case](random)
        difficulty = np.sqrt(SHARED) * shared + np.sqrt(1 - SHARED) * random.normal(size=N_ROWS)
        predictions, truth = predictions_for(metric, difficulty)
        if ends := confidence_interval(predictions, METRICS[metric], splitter):
            own.append(ends)
        by_row.append(confidence_interval(predictions, METRICS[metric], INDEPENDENT))
    return {
        "covered": float(np.mean([low <= truth <= high for low, high in own])),
        "covered by row": float(np.mean([low <= truth <= high for low, high in by_row])),
        "withheld": 1 - len(own) / n_repeats,
        "width": float(np.diff(own).mean() / np.diff(by_row).mean()),
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--repeats", type=int, default=500, help="test sets for each line")
    arguments = parser.parse_args()
    print(machine())

    def line(case: str, metric: str) -> list[str]:
        path = arguments.out / f"{case}, {metric}, {arguments.repeats}.json"
        found = kept(path, partial(simulate, case, metric, arguments.repeats))
        shares = (f"{found[key]:.1%}" for key in ("covered", "covered by row", "withheld"))
        return [case, metric, *shares, f"{found['width']:.2f}"]

    header = ["Errors", "Metric", "Covered", "Covered by row", "Withheld", "Width against by row"]
    print_table(header, (line(case, metric) for case in CASES for metric in ("error", "mae")))


if __name__ == "__main__":
    main()
