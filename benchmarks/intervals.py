"""The coverage and the interval score of 90% intervals, against boosted quantile regression.

    pip install ".[benchmarks]"
    python benchmarks/intervals.py --out DIR

The interval score (Gneiting and Raftery, 2007) is the width, plus 20 times the distance by which the truth
lies outside. Lower is better. Each finished run is written to DIR/results, and the same command goes on
where it stopped.
"""

from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import command_line, kept, mean_and_each, print_machine, print_table, run_all
from tabular.catalog import TABLES, csv_file
from tabular.limits import add_limits, limited_search
from tabular.peers import Splits

import ant_nas

COVERAGE = 0.9
MODELS = ("ant-nas", "LightGBM")


def boosted_quantiles(splits: Splits, truth: pd.Series) -> list[np.ndarray]:
    """A model for each end, stopped early on the validation rows' pinball loss."""
    import lightgbm

    x = splits.train[0]
    held_x = splits.validation[0]
    ends = []
    for level in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2):
        model = lightgbm.LGBMRegressor(
            objective="quantile", alpha=level, n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1
        )
        stopping = lightgbm.early_stopping(50, verbose=False)
        model.fit(x, truth[x.index], eval_X=held_x, eval_y=truth[held_x.index], callbacks=[stopping])
        ends.append(model.predict(splits.test))
    return ends


def judged(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    misses = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return {
        "coverage": np.mean(misses == 0),
        "width": np.mean(upper - lower),
        "score": np.mean(upper - lower + 2 / (1 - COVERAGE) * misses),
    }


def measure(name: str, model: str, file: Path, seed: int, arguments: Namespace) -> dict[str, float]:
    def run() -> dict[str, float]:
        table = TABLES[name]
        frame = pd.read_csv(file)
        truth = frame[table.targets[0]]
        splits = Splits.of(table.problem(file, seed), file)
        test = splits.test.index
        if model == "LightGBM":
            return judged(*boosted_quantiles(splits, truth), truth[test].to_numpy())
        folder = arguments.out / "runs" / f"{name}-{seed}"
        limited_search(table, file, seed, folder, arguments)
        ends = ant_nas.load(folder).predict_interval(frame.loc[test], coverage=COVERAGE)
        return judged(*ends, truth[test].to_numpy())

    return kept(arguments.out / "results" / f"{name}-{seed}-{model}.json", run)


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    add_limits(parser)
    parser.add_argument("--tables", nargs="+", choices=["concrete", "ames"], default=["concrete", "ames"])
    arguments = parser.parse_args()
    print_machine("lightgbm")
    rows = []
    for name in arguments.tables:
        file = csv_file(name, arguments.out, None)
        for model in MODELS:
            calls = [partial(measure, name, model, file, seed, arguments) for seed in range(arguments.seeds)]
            runs = run_all(calls, arguments.jobs)
            patterns = {"coverage": "{:.1%}", "width": "{:,.1f}", "score": "{:,.1f}"}
            figures = (mean_and_each([run[key] for run in runs], each) for key, each in patterns.items())
            rows.append([name, model, *figures])
    print_table(["Table", "Model", "Coverage", "Mean width", "Interval score"], rows)
