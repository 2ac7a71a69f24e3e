"""Finding the 5% of bad loans in lending_club, against class-weighted LightGBM on the same splits.

    pip install ".[benchmarks]"
    python benchmarks/rare_class.py --out DIR

Each finished run is written to DIR/results, and the same command goes on where it stopped.
"""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import command_line, kept, mean_and_each, print_machine, print_table, run_all
from sklearn import metrics
from tabular.catalog import LENDING_CLUB, csv_file
from tabular.limits import add_limits, limited_search
from tabular.peers import Splits, lightgbm

SEARCHES = {
    "default": (),
    "balanced_error": ("--metric", "balanced_error"),
    "class_weight": ("--class-weight", "balanced"),
}
PEERS = {"lightgbm": {}, "lightgbm_shallow": {"num_leaves": 4, "min_child_samples": 100}}
"""Both have balanced class weights, and stop early. The second suits a target that is this noisy."""


def peer_scores(model: str, file: Path, seed: int) -> dict[str, Any]:
    problem = LENDING_CLUB.problem(file, seed)
    probabilities = lightgbm(Splits.of(problem, file), class_weight="balanced", **PEERS[model])
    truth = problem.test.y.numpy()
    return {
        "balanced_error": 1 - metrics.balanced_accuracy_score(truth, probabilities.argmax(1)),
        "roc_auc": metrics.roc_auc_score(truth, probabilities[:, 1]),
    }


def measure(model: str, file: Path, seed: int, arguments: Namespace) -> dict[str, Any]:
    def run() -> dict[str, Any]:
        if model in PEERS:
            return peer_scores(model, file, seed)
        folder = arguments.out / "runs" / f"{model}-{seed}"
        result = limited_search(LENDING_CLUB, file, seed, folder, arguments, *SEARCHES[model])
        return result["best"]["test"]["single"] | {"warnings": result["warnings"]}

    return kept(arguments.out / "results" / f"lending_club-{seed}-{model}.json", run)


def table_row(model: str, runs: list[dict[str, Any]]) -> list[str]:
    n_warned = np.count_nonzero([len(run.get("warnings", ())) for run in runs])
    return [
        model,
        mean_and_each([run["balanced_error"] for run in runs], "{:.1%}"),
        mean_and_each([run["roc_auc"] for run in runs], "{:.3f}"),
        "" if model in PEERS else f"{n_warned} of {len(runs)}",
    ]


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    add_limits(parser)
    parser.add_argument("--models", nargs="+", choices=[*SEARCHES, *PEERS], default=[*SEARCHES, *PEERS])
    arguments = parser.parse_args()
    print_machine("lightgbm")
    file = csv_file("lending_club", arguments.out, None)
    rows = []
    for model in arguments.models:
        calls = [partial(measure, model, file, seed, arguments) for seed in range(arguments.seeds)]
        rows.append(table_row(model, run_all(calls, arguments.jobs)))
    print_table(["Model", "Balanced error", "ROC AUC", "Runs that warn"], rows)
