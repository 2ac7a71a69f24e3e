"""The test error of whole searches on tables, beside HistGradientBoosting and an MLP on the same splits.

    python benchmarks/tables.py letter.csv:letter sarcos_inv_test.mat --out DIR

Each table is FILE:TARGET, or SARCOS's file alone. All get the `tabular` study, and each seed its own split.
Boosting has its defaults, and trains on the validation rows too.
"""

from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import plain
import torch
from harness import (
    absolute,
    command_line,
    error_of,
    held_out,
    mean_and_each,
    print_machine,
    print_table,
    run_all,
    search,
    tensors,
)
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from ant_nas.config.overrides import collect_overrides
from ant_nas.config.problem import Problem, load_problem
from ant_nas.data.targets import Quantities
from ant_nas.predictor.scoring import likelihood_for


def baseline_errors(problem: Problem) -> list[float]:
    """Of boosting and of the MLP."""
    data = problem.data
    likelihood = likelihood_for(problem.data.preprocessing)
    assert problem.test is not None
    (x, y) = tensors(data.train, *held_out(data))
    (test_x, test_y) = tensors(problem.test)
    if isinstance(data.preprocessing.targets, Quantities):
        regressors = [HistGradientBoostingRegressor(random_state=0).fit(x, column) for column in y.T]
        boosted = np.stack([regressor.predict(test_x) for regressor in regressors], axis=1)
    else:
        boosted = HistGradientBoostingClassifier(random_state=0).fit(x, y).predict_proba(test_x)
    torch.manual_seed(0)
    mlp = plain.tuned_mlp(tensors(data.train), tensors(*held_out(data)), likelihood.n_outputs)
    predictions = [torch.from_numpy(boosted), plain.predict(mlp, test_x)]
    return [likelihood.errors(prediction, test_y).mean().item() for prediction in predictions]


def measure(table: str, seed: int, limit: str, out: Path) -> dict[str, float]:
    file, _, target = table.partition(":")
    path = absolute(file)
    settings = [f"data.target={target}" if target else "data.standard=sarcos", f"split.seed={seed}"]
    flags = [word for setting in settings for word in ("--set", setting)]
    flags += ["--study", "tabular", "--data", path, "--time", limit, "--seed", seed]
    result, _ = search(out / f"{path.stem}-{seed}", *flags)
    boosting, mlp = baseline_errors(load_problem("tabular", collect_overrides(settings, {}), path))
    return {
        "ours": error_of(result),
        "boosting": boosting,
        "mlp": mlp,
        "n_params": result["best"]["n_params"]["single"],
        "is_regression": result["task"] == "regression",
    }


def summary(table: str, runs: list[dict[str, float]]) -> list[str]:
    pattern = "{:.3g}" if runs[0]["is_regression"] else "{:.2%}"
    ours, boosting, mlp = ([run[key] for run in runs] for key in ("ours", "boosting", "mlp"))
    return [
        Path(table.partition(":")[0]).stem,
        f"{fmean(run['n_params'] for run in runs):,.0f}",
        mean_and_each(ours, pattern),
        mean_and_each(boosting, pattern),
        pattern.format(fmean(mlp)),
        f"{fmean(ours) / fmean(boosting):.2f}",
        f"{fmean(ours) / fmean(mlp):.2f}",
    ]


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET")
    parser.add_argument("--time", default="3m")
    given = parser.parse_args()
    print_machine("scikit-learn")
    seeds = range(given.seeds)
    runs = run_all(
        [partial(measure, t, s, given.time, given.out) for t in given.tables for s in seeds], given.jobs
    )
    print_table(
        ["Table", "Parameters a path", "Search", "Boosting", "MLP", "÷ boosting", "÷ MLP"],
        (summary(table, runs[n * given.seeds :][: given.seeds]) for n, table in enumerate(given.tables)),
    )
