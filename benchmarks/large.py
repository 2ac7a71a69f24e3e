"""A search of a million rows of 50 columns, and explaining 5,000 rows of 1,000 classes: time and memory.

    python benchmarks/large.py --out DIR

The table is synthetic. The baseline is scikit-learn's histogram boosting, with its defaults.
"""

import resource
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import apart, command_line, error_of, held_out, kept, print_machine, print_table, search, tensors
from sklearn.ensemble import HistGradientBoostingClassifier

import ant_nas
from ant_nas.config.problem import load_problem

N_ROWS = 1_000_000
N_NUMBERS = 45
N_CATEGORICAL = 5
MANY_LEAVES = {
    "teacher": "none",
    "modules.root": None,
    "modules.transformer": None,
    "growth.fixed": True,
    "growth.max_leaves": 64,
    "growth.min_steps": 1,
    "growth.epochs": 0,
    "refinement.min_steps": 1,
    "refinement.epochs": 0,
    "refinement.prune_below": 0,
}


def write_table(path: Path) -> None:
    """The class depends on thresholds, products and a category, and on noise. Most columns are idle."""
    random = np.random.default_rng(0)
    x = random.normal(size=(N_ROWS, N_NUMBERS)).round(3)
    kinds = random.integers(4, size=(N_ROWS, N_CATEGORICAL))
    score = x[:, 0] * x[:, 1] + np.sin(3 * x[:, 2]) + (x[:, 3] > 0.5) - (kinds[:, 0] == 1) * x[:, 4]
    score += x[:, 5:15].sum(1) / 4 + random.normal(0, 0.3, N_ROWS)
    frame = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(np.array(list("ABCD"))[kinds]).add_prefix("k"))
    frame.assign(y=np.where(score > 0.3, "high", "low")).to_csv(path, index=False)


def gigabytes(who: int) -> float:
    return resource.getrusage(who).ru_maxrss * 1024 / 1e9


def with_search(path: Path, limit: str) -> list[str]:
    folder = path.with_name("run")
    shutil.rmtree(folder, ignore_errors=True)
    result, seconds = search(folder, "--data", path, "--target", "y", "--time", limit)
    return [f"{seconds:.0f} s", f"{gigabytes(resource.RUSAGE_CHILDREN):.2f} GB", f"{error_of(result):.2%}"]


def with_boosting(path: Path) -> list[str]:
    started = time.perf_counter()
    problem = load_problem("tabular", {"data": {"target": "y"}}, path)
    model = HistGradientBoostingClassifier(random_state=0).fit(
        *tensors(problem.data.train, *held_out(problem.data))
    )
    error = 1 - model.score(*tensors(problem.test))
    return [
        f"{time.perf_counter() - started:.0f} s",
        f"{gigabytes(resource.RUSAGE_SELF):.2f} GB",
        f"{error:.2%}",
    ]


def explaining() -> list[str]:
    data = np.random.default_rng(0).normal(size=(5_000, 16)), np.arange(5_000) % 1_000
    model = ant_nas.grow(data=data, task="classification", set=MANY_LEAVES)
    assert len(model.trees[0].leaves()) == MANY_LEAVES["growth.max_leaves"]
    started = time.perf_counter()
    model.evaluate(data)
    model.explain(data)
    return [f"{time.perf_counter() - started:.0f} s", f"{gigabytes(resource.RUSAGE_SELF):.2f} GB", ""]


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--time", default="10m")
    given = parser.parse_args()
    print_machine()
    table = given.out / "million.csv"
    if not table.exists():
        given.out.mkdir(parents=True, exist_ok=True)
        apart(write_table, table)
    works = {
        "Evaluating and explaining": (explaining,),
        "Search": (with_search, table, given.time),
        "Boosting": (with_boosting, table),
    }
    print_table(
        ["Work", "Time", "Peak memory", "Test error"],
        (
            [name, *kept(given.out / f"{work[0].__name__}.json", lambda work=work: apart(*work))]
            for name, work in works.items()
        ),
    )
