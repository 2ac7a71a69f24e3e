"""Going on from a saved tree, against growing from scratch in the same time.

    python benchmarks/growing_on.py --data MNIST --out DIR

The saved tree is grown on the digits 0 to 7 of half the training images. Both rivals then get all images of
all ten digits. All three validate on images that none of them trains on.
"""

from functools import partial
from pathlib import Path

import numpy as np
from harness import absolute, command_line, held_out, mean_and_each, print_machine, print_table, run_all

import ant_nas
from ant_nas.config.problem import load_problem
from ant_nas.data.rows import Rows

SAVED_SECONDS = 60
SECONDS = (10, 30)
Pair = tuple[np.ndarray, np.ndarray]


def pair(*splits: Rows) -> Pair:
    pixels = np.concatenate([rows.inputs[rows.index].numpy() for rows in splits])
    return pixels, np.concatenate([rows.y.numpy() for rows in splits])


def below_eight(images: Pair, step: int = 1) -> Pair:
    x, y = (array[::step] for array in images)
    return x[y < 8], y[y < 8]


def measure(data: Path | None, saved: Path, seed: int) -> list[float]:
    """The test errors from scratch and from the saved tree, for each length of time."""
    problem = load_problem("mnist", {}, data)
    grow = partial(ant_nas.grow, study="mnist", seed=seed)
    assert problem.test is not None
    train = pair(problem.data.train)
    validation = pair(*held_out(problem.data))
    test = pair(problem.test)
    grow(data=below_eight(train, 2), val_data=below_eight(validation), time=SAVED_SECONDS).save(saved)
    return [
        grow(data=train, val_data=validation, time=seconds, set=start).evaluate(test)["single"]["error"]
        for seconds in SECONDS
        for start in ({}, {"grow_from": saved})
    ]


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("--data", type=absolute)
    given = parser.parse_args()
    print_machine()
    calls = [partial(measure, given.data, given.out / f"saved-{seed}", seed) for seed in range(given.seeds)]
    errors = np.array(run_all(calls, given.jobs)).T.reshape(len(SECONDS), 2, -1)
    print_table(
        ["Time", "From scratch", "From the saved tree", "Ratio"],
        (
            [
                f"{seconds} s",
                mean_and_each(scratch),
                mean_and_each(saved),
                f"{saved.mean() / scratch.mean():.2f}",
            ]
            for seconds, (scratch, saved) in zip(SECONDS, errors, strict=True)
        ),
    )
