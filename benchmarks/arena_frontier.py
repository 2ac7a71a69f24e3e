"""One search with --frontier on tables of TabArena, against a search of its own at each of its caps.

--data is as for arena.py. Each search has one core. A finished one is kept in --out, and is not run again.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from arena import Table, measured, read_tables
from harness import absolute, command_line, print_machine, print_table, run_all
from scipy.stats import gmean

FRONTIER = ["--time", "6m", "--frontier", "n_params", "--workers", 1]
ALONE = ["--time", "3m", "--workers", 1]


def compared(table: Table, out: Path, n_jobs: int) -> Iterator[tuple[int, float, float]]:
    """Yield each cap, with the frontier's error under it and that of a search for it alone."""
    frontier = measured(table, FRONTIER, out / "frontier")
    caps = frontier["caps"]
    calls = [partial(measured, table, [*ALONE, "--max-path-params", cap], out / str(cap)) for cap in caps]
    for cap, alone in zip(caps, run_all(calls, n_jobs), strict=True):
        # A frontier leaves out a cap whose tree validated no better than a cheaper one.
        _, ratio = max(point for point in frontier["points"] if point[0] <= cap)
        yield cap, ratio, alone["ratio"]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute, required=True, help="the folder of the tables")
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="searches at a time")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"

    rows = []
    shares = []
    for table in read_tables(options.data, options.tables):
        for cap, frontier, alone in compared(table, options.out / table.name, options.jobs):
            shares.append(frontier / alone)
            rows.append([table.name, f"{cap:,}", f"{frontier:.3f}", f"{alone:.3f}", f"{shares[-1]:.3f}"])
    rows.append(["Geometric mean", "", "", "", f"{gmean(shares):.3f}"])
    print_machine("lightgbm")
    print_table(["Table", "Parameters a path", "Frontier", "Alone", "Ratio"], rows)


if __name__ == "__main__":
    main()
