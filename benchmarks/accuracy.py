"""The test error of whole commands, beside a scikit-learn baseline that is fitted on the same split.

    python benchmarks/accuracy.py --out DIR digits=1m mnist=5m:PATH letter=1m:letter.csv

Each job is NAME=TIME[:DATA]. NAME is a study or, for a table, its target column. Images and SARCOS get a
linear baseline, and tables HistGradientBoosting. The baselines train on the validation rows too.
"""

import argparse
from pathlib import Path

import numpy as np
from harness import absolute, arrays, print_machine, print_table, search
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, RidgeClassifier

from ant_nas.api.problem import Problem, collect_overrides, pose
from ant_nas.common.durations import parse_duration
from ant_nas.data.targets import Quantities

STUDIES = ("digits", "mnist", "cifar10", "sarcos")


def baseline_error(problem: Problem, *, linear: bool) -> float:
    data, targets = problem.data, problem.data.preprocessing.targets
    known = [data.train, data.validation] + ([] if data.selection is data.validation else [data.selection])
    assert problem.test is not None
    (x, y), (test_x, test_y) = arrays(*known), arrays(problem.test)
    if isinstance(targets, Quantities):
        regressor = LinearRegression() if linear else HistGradientBoostingRegressor(random_state=0)
        means = np.stack([regressor.fit(x, column).predict(test_x) for column in y.T], axis=1)
        return float(np.mean(((means - test_y) * targets.scale) ** 2))
    classifier = RidgeClassifier() if linear else HistGradientBoostingClassifier(random_state=0)
    return 1 - classifier.fit(x, y).score(test_x, test_y)


def measure(job: str, out: Path) -> list[object]:
    name, _, rest = job.partition("=")
    limit, _, path = rest.partition(":")
    data = absolute(path) if path else None
    study, target = (name, None) if name in STUDIES else (None, name)
    label = study or Path(path).stem
    flags = ["--study", study] if study else ["--target", target]
    result, seconds = search(out / label, *flags, *(["--data", data] if data else []), "--time", limit)

    best, problem = result["best"], pose(study, collect_overrides(None, {"data.target": target}), data)
    metric, pattern = ("mse", "{:.3g}") if result["task"] == "regression" else ("error", "{:.2%}")
    single, multi = (best["test"][mode][metric] for mode in ("single", "multi"))
    baseline = baseline_error(problem, linear=study is not None)
    return [
        label,
        limit,
        f"{seconds / parse_duration(limit):.2f}",
        sum(result["trials"].values()),
        best["leaves"],
        f"{best['n_params']['single']:,.0f}",
        f"{pattern.format(single)} / {pattern.format(multi)}",
        pattern.format(baseline),
        f"{single / baseline:.2f}" if baseline else "",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="+", metavar="NAME=TIME[:DATA]")
    parser.add_argument("--out", type=absolute, required=True, help="a folder for the runs")
    arguments = parser.parse_args()
    print_machine("scikit-learn")
    print_table(
        [
            *("Data", "`--time`", "Share used", "Trials", "Leaves", "Parameters a path"),
            *("Single / multi-path", "Baseline", "Single-path ÷ baseline"),
        ],
        (measure(job, arguments.out) for job in arguments.jobs),
    )
