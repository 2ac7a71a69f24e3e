"""The test error of whole searches on tables, with and without a cap, beside four peers on the same splits.

    pip install ".[benchmarks]"
    python benchmarks/tables.py --sarcos sarcos_inv_test.mat --out DIR

Each finished run is written to DIR/results, and the same command goes on where it stopped.
"""

import shutil
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

from harness import absolute, command_line, error_of, kept, print_machine, print_table, run_all, search
from tabular.catalog import TABLES, csv_file
from tabular.peers import PEERS, peer_error

CAP = ("--max-path-params", 1200)
SEARCHES = {"Capped": CAP, "Uncapped": (), "Chain": (*CAP, "--set", "growth.actions=[deepen]")}
"""The flags of each kind of search. A chain is a capped tree that may not split."""


def run_search(table: str, file: Path, seed: int, model: str, limit: str, out: Path) -> dict[str, Any]:
    flags = [word for setting in TABLES[table].settings(seed) for word in ("--set", setting)]
    flags += ["--data", file, "--time", limit, "--seed", seed, *SEARCHES[model]]
    folder = out / "runs" / f"{table}-{seed}-{model}"
    shutil.rmtree(folder, ignore_errors=True)  # a search that was stopped would get its time twice
    result, seconds = search(folder, *flags)
    return {"error": error_of(result), "seconds": seconds, "result": result}


def measure(table: str, file: Path, seed: int, model: str, limit: str, out: Path) -> dict[str, Any]:
    def run() -> dict[str, Any]:
        if model in PEERS:
            return {"error": peer_error(model, TABLES[table].problem(file, seed), file)}
        return run_search(table, file, seed, model, limit, out)

    return kept(out / "results" / f"{table}-{seed}-{model}.json", run)


def formatted(table: str, error: float) -> str:
    return f"{error:.2%}" if TABLES[table].task == "classification" else f"{error:.3g}"


def print_errors(errors: dict[str, dict[str, float]], models: list[str]) -> None:
    rows = ([table, *(formatted(table, row[model]) for model in models)] for table, row in errors.items())
    print_table(["Table", *models], rows)


def print_ratios(errors: dict[str, dict[str, float]], models: list[str]) -> None:
    """The geometric mean over tables of each search's error, divided by each peer's."""
    peers = [model for model in models if model in PEERS]
    rows = []
    for group, is_held_out in (("Tuned on", False), ("Held out", True)):
        chosen = [row for table, row in errors.items() if TABLES[table].is_held_out == is_held_out]
        for model in (model for model in models if model in SEARCHES and chosen and peers):
            ratios = [geometric_mean(row[model] / row[peer] for row in chosen) for peer in peers]
            worst = max(row[model] / min(row[peer] for peer in peers) for row in chosen)
            rows.append([group, model, *(f"{ratio:.2f}" for ratio in (*ratios, worst))])
    print_table(["Tables", "Search", *(f"÷ {peer}" for peer in peers), "Worst ÷ the best peer"], rows)


def print_trees(runs: dict[tuple[str, str], list[dict[str, Any]]]) -> None:
    rows = []
    for (table, model), seeds in runs.items():
        if model in SEARCHES:
            results = [run["result"] for run in seeds]
            teachers = [result["teacher"]["test"] for result in results if result["teacher"]]
            taught = [scores.get("error", scores.get("mse")) for scores in teachers]
            rows.append(
                [
                    table,
                    model,
                    ", ".join(str(result["best"]["leaves"]) for result in results),
                    f"{max(result['best']['n_params']['max_path'] for result in results):,}",
                    formatted(table, fmean(error_of(result) for result in results)),
                    formatted(table, fmean(error_of(result, "multi") for result in results)),
                    formatted(table, fmean(taught)) if taught else "",
                ]
            )
    print_table(
        ["Table", "Search", "Leaves", "Most parameters a path", "Single-path", "Multi-path", "Teacher"], rows
    )


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument(
        "--models", nargs="+", choices=[*SEARCHES, *PEERS], default=["Capped", "Uncapped", *PEERS]
    )
    parser.add_argument("--sarcos", type=absolute, help="sarcos_inv_test.mat")
    parser.add_argument("--time", default="3m")
    given = parser.parse_args()
    print_machine()
    files = {table: csv_file(table, given.out, given.sarcos) for table in given.tables}
    keys = [
        (table, seed, model)
        for seed in range(given.seeds)
        for table in given.tables
        for model in given.models
    ]
    calls = [
        partial(measure, table, files[table], seed, model, given.time, given.out)
        for table, seed, model in keys
    ]
    runs: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for (table, _, model), run in zip(keys, run_all(calls, given.jobs), strict=True):
        runs.setdefault((table, model), []).append(run)
    errors = {
        table: {model: fmean(run["error"] for run in runs[table, model]) for model in given.models}
        for table in given.tables
    }
    print_errors(errors, given.models)
    print()
    print_ratios(errors, given.models)
    print()
    print_trees(runs)
