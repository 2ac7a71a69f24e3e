"""From a CSV file to tensors, and to predictions, beside `pandas.read_csv` of the same file.

    python benchmarks/reading.py --out DIR

Each measurement has a process of its own. Memory is its peak, less what it held after its imports.
"""

import resource
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from harness import apart, command_line, kept, print_machine, print_table

import ant_nas
from ant_nas.cli import main
from ant_nas.config.problem import load_problem

SHAPES = {"100,000 × 20": (100_000, 20), "1,000,000 × 20": (1_000_000, 20), "2,000 × 5,000": (2_000, 5_000)}
BRIEF = {"growth.min_steps": 5, "growth.max_leaves": 1, "refinement.min_steps": 5, "teacher": "none"}


def table(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Of every ten columns, one has categories, one has gaps and two are whole. One more has dates."""
    random = np.random.default_rng(0)
    kinds = {
        0: lambda: random.choice(["north", "east", "south", "west"], n_rows),
        1: lambda: np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows).round(4)),
        2: lambda: random.integers(100, size=n_rows),
        3: lambda: random.integers(10_000, size=n_rows),
    }
    columns = {
        f"x{n}": kinds.get(n % 10, lambda: random.normal(size=n_rows).round(4))()
        for n in range(n_columns - 2)
    }
    days = np.datetime64("2020-01-01") + random.integers(2_000, size=n_rows)
    return pd.DataFrame(columns | {"seen": days, "y": random.choice(["stay", "leave"], n_rows)})


def prepare(path: Path, shape: tuple[int, int]) -> None:
    frame = table(*shape)
    frame.to_csv(path, index=False)
    ant_nas.grow(data=frame[:2_000], target="y", set=BRIEF).save(path.with_suffix(""))


def with_pandas(path: Path) -> None:
    pd.read_csv(path)


def to_tensors(path: Path) -> None:
    load_problem("tabular", {"data": {"target": "y"}}, path)


def to_predictions(path: Path) -> None:
    with redirect_stdout(sys.stderr):
        main(["predict", str(path.with_suffix("")), "--data", str(path), "--output", f"{path}.out"])


def cost(work: Callable[[Path], None], path: Path, warm_up: Path) -> tuple[float, float]:
    """Seconds and megabytes."""
    work(warm_up)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    started = time.perf_counter()
    work(path)
    return time.perf_counter() - started, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def row(name: str, out: Path) -> list[str]:
    path, warm_up = out / f"{SHAPES[name][0]}.csv", out / "small.csv"
    for file, shape in [(warm_up, (100, 20)), (path, SHAPES[name])]:
        if not file.with_suffix("").exists():
            apart(prepare, file, shape)
    works = (with_pandas, to_tensors, to_predictions)
    (seconds, memory), *ours = kept(
        path.with_suffix(".json"), lambda: [apart(cost, work, path, warm_up) for work in works]
    )
    return [
        name,
        f"{seconds:.2f} s, {memory:.0f} MB",
        *(f"× {s / seconds:.1f}, × {m / memory:.1f} ({m:.0f} MB)" for s, m in ours),
    ]


if __name__ == "__main__":
    given = command_line(__doc__).parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    print_machine("pandas")
    print_table(
        ["Rows × columns", "`read_csv`", "To tensors", "To predictions"],
        (row(name, given.out) for name in SHAPES),
    )
