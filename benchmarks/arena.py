"""Searches on tables of TabArena (Erickson et al., 2025), against the errors that it has published.

--data is a folder with NAME-train.csv.xz and NAME-test.csv.xz for each table, and arena.json, which gives
each name's "target", "task" (regression, binary or multiclass) and published "errors" by method.
Each search has one core. A finished one is kept in --out, and is not run again.
"""

import json
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from harness import absolute, command_line, kept, print_machine, print_table, run_all, search
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import ant_nas
from ant_nas.api.runs import opened

BASELINE = "CatBoost"
PEERS = ("LightGBM", "RealMLP", "TabM")
CAP = ("--max-path-params", 1200)
ONE_TRIAL = ("--trials", 1, "--set", "refinement.final_factor=100")
"""The first trial's final refinement may then take all the time."""
SEARCHES = {
    "1m": ("--time", "1m"),
    "4m": ("--time", "4m"),
    "capped-1m": ("--time", "1m", *CAP),
    "capped-4m": ("--time", "4m", *CAP),
    "one-trial-4m": ("--time", "4m", *ONE_TRIAL),
}


@dataclass(frozen=True)
class Table:
    name: str
    folder: Path
    target: str
    task: str
    errors: dict[str, float]

    def file(self, split: str) -> Path:
        return self.folder / f"{self.name}-{split}.csv.xz"

    def flags(self) -> list[object]:
        task = "regression" if self.task == "regression" else "classification"
        files = ["--data", self.file("train"), "--test-data", self.file("test")]
        return [*files, "--target", self.target, "--task", task]

    def ratio(self, folder: Path) -> float:
        """Return a saved model's test error, in TabArena's metric for the task, over the baseline's."""
        model = ant_nas.load(folder)
        truth = pd.read_csv(self.file("test"))[self.target]
        if self.task == "regression":
            error = root_mean_squared_error(truth, model.predict(self.file("test")))
        else:
            classes = truth.astype(str).map({str(label): n for n, label in enumerate(model.labels)})
            chances = model.predict_proba(self.file("test"))
            if self.task == "binary":
                error = 1 - roc_auc_score(classes, chances[:, 1])
            else:
                error = log_loss(classes, chances, labels=range(chances.shape[1]))
        return float(error / self.errors[BASELINE])


def read_tables(folder: Path, names: list[str] | None) -> list[Table]:
    described = json.loads((folder / "arena.json").read_text())
    return [
        Table(name, folder, *(described[name][key] for key in ("target", "task", "errors")))
        for name in names or described
    ]


def measured(table: Table, flags: list[object], out: Path) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        shutil.rmtree(out, ignore_errors=True)  # Resuming an interrupted search would add to its time.
        result, seconds = search(out, *table.flags(), *flags)
        return {
            "ratio": table.ratio(out / "best"),
            "teacher": table.ratio(out / "teacher") if (out / "teacher").exists() else None,
            "points": [[each["cap"], table.ratio(out / each["model"])] for each in result.get("pareto", ())],
            "caps": _caps(out),
            "seconds": seconds,
            "result": result,
        }

    return kept(out.with_name(f"{out.name}.json"), measure)


def _caps(out: Path) -> list[int]:
    """Return a frontier's caps, with those that its result leaves out."""
    with opened(str(out), None) as run:
        return run.outer.get("caps", [])


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute, required=True, help="the folder of the tables")
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    parser.add_argument("--set", action="append", default=[], help="a setting for every search")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="searches at a time")
    options = parser.parse_args()
    tables = read_tables(options.data, options.tables)
    settings = [flag for each in options.set for flag in ("--set", each)]

    columns = {peer: [table.errors[peer] / table.errors[BASELINE] for table in tables] for peer in PEERS}
    for name in options.searches:
        flags = [*SEARCHES[name], "--workers", 1, *settings]
        calls = [partial(measured, table, flags, options.out / name / table.name) for table in tables]
        columns[name] = [each["ratio"] for each in run_all(calls, options.jobs)]

    print_machine("lightgbm")
    rows = [[table.name, *(f"{each[n]:.3f}" for each in columns.values())] for n, table in enumerate(tables)]
    rows.append(["Geometric mean", *(f"{gmean(each):.3f}" for each in columns.values())])
    print_table([f"Error ÷ {BASELINE}'s", *columns], rows)


if __name__ == "__main__":
    main()
