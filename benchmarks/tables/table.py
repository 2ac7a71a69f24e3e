"""A table as a training and a test file, scored by TabArena's metric for its task."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import ant_nas
from benchmarks.harness import kept, print_table, search


@dataclass(frozen=True)
class Table:
    name: str
    folder: Path
    target: str
    task: Literal["regression", "binary", "multiclass"]

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    def file(self, split: str) -> Path:
        return self.folder / f"{self.name}-{split}.csv.xz"

    def read(self, split: str) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the inputs and the target. Classes are numbered in the order of their labels."""
        frame = pd.read_csv(self.file(split))
        target = frame.pop(self.target)
        if self.is_regression:
            return frame, target.to_numpy()
        return frame, np.searchsorted(self.labels(), target.astype(str).to_numpy(str))

    def labels(self) -> np.ndarray:
        return np.unique(pd.read_csv(self.file("train"))[self.target].astype(str).to_numpy(str))

    def error(self, truth: np.ndarray, answers: np.ndarray) -> float:
        """Return the RMSE of values, or the 1 − ROC AUC or the log loss of probabilities."""
        if self.is_regression:
            return float(root_mean_squared_error(truth, answers))
        if self.task == "binary":
            return float(1 - roc_auc_score(truth, answers[:, 1]))
        return float(log_loss(truth, answers, labels=range(answers.shape[1])))

    def answers(self, model: ant_nas.Model) -> np.ndarray:
        """Return a model's values for the test rows, or its probabilities in the order of `labels`."""
        if self.is_regression:
            return model.predict(self.file("test"))
        return model.predict_proba(self.file("test"))[:, np.argsort(np.asarray(model.labels, str))]

    def searched(self, flags: tuple[object, ...], out: Path) -> dict[str, Any]:
        """Search with one worker, unless that is done, and return the test error and the `result.json`."""

        def measure() -> dict[str, Any]:
            files = "--data", self.file("train"), "--test-data", self.file("test")
            task = "--target", self.target, "--task", "regression" if self.is_regression else "classification"
            result, seconds = search(out, *files, *task, "--workers", 1, *flags)
            error = self.error(self.read("test")[1], self.answers(ant_nas.load(out)))
            return {"error": error, "seconds": seconds, "result": result}

        return kept(out.with_name(f"{out.name}.json"), measure)


def print_ratios(tables: list[Table], errors: dict[str, list[float]], baseline: str) -> None:
    """Print each model's error on each table, divided by the baseline's."""
    ratios = {name: np.divide(each, errors[baseline]) for name, each in errors.items() if name != baseline}
    rows = [
        [table.name, f"{errors[baseline][n]:.4g}", *(f"{each[n]:.3f}" for each in ratios.values())]
        for n, table in enumerate(tables)
    ]
    # One nearly separable table can decide a mean of ratios, but not their median.
    for name, average in [("Geometric mean", gmean), ("Median", np.median)]:
        rows.append([name, "", *(f"{average(each):.3f}" for each in ratios.values())])
    print_table(["Table", f"{baseline}'s error", *ratios], rows)
