"""How often `ANTRegressor`'s intervals hold the truth, against boosted quantile regression.

    python benchmarks/intervals.py concrete.csv compressive_strength

The table is cross-validated in 5 shuffled folds, with both models at their defaults.
"""

import numpy as np
import pandas as pd
from harness import command_line, print_machine, print_table
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold

from ant_nas import ANTRegressor

COVERAGES = (0.5, 0.8, 0.9, 0.95)

if __name__ == "__main__":
    parser = command_line(__doc__, out=False)
    parser.add_argument("table")
    parser.add_argument("target")
    arguments = parser.parse_args()
    print_machine("scikit-learn")
    x = pd.read_csv(arguments.table)
    y = x.pop(arguments.target).to_numpy()

    ours, boosted = (np.empty((len(COVERAGES), 2, len(y))) for _ in range(2))
    for train, test in KFold(5, shuffle=True, random_state=0).split(x):
        model = ANTRegressor().fit(x.iloc[train], y[train])
        for n, coverage in enumerate(COVERAGES):
            ours[n][:, test] = model.predict_interval(x.iloc[test], coverage=coverage)
            for end, level in enumerate([(1 - coverage) / 2, (1 + coverage) / 2]):
                baseline = HistGradientBoostingRegressor(loss="quantile", quantile=level, random_state=0)
                boosted[n, end, test] = baseline.fit(x.iloc[train], y[train]).predict(x.iloc[test])

    def covered(ends: np.ndarray) -> str:
        return f"{np.mean((ends[0] <= y) & (y <= ends[1])):.1%}"

    print_table(
        ["Asked for", "Covered", "Covered by the baseline", "Width ÷ the baseline's"],
        (
            [f"{coverage:.0%}", covered(a), covered(b), f"{np.mean(a[1] - a[0]) / np.mean(b[1] - b[0]):.2f}"]
            for coverage, a, b in zip(COVERAGES, ours, boosted, strict=True)
        ),
    )
