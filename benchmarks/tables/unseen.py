"""Searches on public tables that no default was tuned on, beside five peers on the same files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ant_nas
from benchmarks.harness import command_line, kept, machine, print_table
from benchmarks.tables.catalog import UNSEEN
from benchmarks.tables.peers import MAX_TERMS, PEERS, peer_error
from benchmarks.tables.table import Table, print_ratios

SEARCHES = {
    "search": ("--time", "2m"),
    # So large a factor lets the first trial's final refinement take all the time.
    "one-trial": ("--time", "2m", "--trials", 1, "--set", "refinement.final_factor=100"),
    "16KB": ("--time", "1m", "--max-bytes", "16KB", "--precision", "int8"),
    "readable": ("--time", "1m", "--max-terms", MAX_TERMS),
}


def describe(name: str, runs: list[dict[str, Any]]) -> list[str]:
    """Give the least, the median and the most of each fact about the winners."""
    winners = [run["result"]["best"] for run in runs]
    facts = [[each[key] for each in winners] for key in ("leaves", "bytes", "instructions")]
    facts.append([run["seconds"] for run in runs])
    return [name, *(" / ".join(f"{n:,.0f}" for n in np.quantile(each, [0, 0.5, 1])) for each in facts)]


def coverage(table: Table, run: Path) -> float:
    lower, upper = ant_nas.load(run).predict_interval(table.file("test"), coverage=0.9)
    truth = table.read("test")[1]
    return np.mean((lower <= truth) & (truth <= upper))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--models", nargs="+", choices=[*SEARCHES, *PEERS], default=[*SEARCHES, *PEERS])
    given = parser.parse_args()
    out = given.out
    tables = [source.written(out / "data") for source in UNSEEN]

    runs = {
        name: [table.searched(flags, out / name / table.name) for table in tables]
        for name, flags in SEARCHES.items()
        if name in given.models
    }
    errors = {name: [run["error"] for run in each] for name, each in runs.items()}
    for peer in PEERS:
        if peer in (*given.models, "CatBoost"):
            errors[peer] = [
                kept(out / peer / f"{table.name}.json", partial(peer_error, peer, table)) for table in tables
            ]

    print(machine("lightgbm"))
    print_ratios(tables, errors, "CatBoost")
    print()
    header = ["Least / median / most", "Leaves", "Bytes", "Instructions on a Cortex-M4", "Seconds"]
    print_table(header, (describe(*each) for each in runs.items()))
    print()
    print_table(
        ["90% intervals hold", *runs],
        (
            [table.name, *(f"{coverage(table, out / name / table.name):.1%}" for name in runs)]
            for table in tables
            if table.is_regression
        ),
    )


if __name__ == "__main__":
    main()
