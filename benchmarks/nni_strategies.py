"""Growth against NNI's Random and RegularizedEvolution, in one `ANTSpace` and the same wall time.

    python benchmarks/nni_strategies.py letter.csv letter --max-path-params 1200

For each seed, growth runs to its end, and the others then get the time that it took; they may finish the
tree that they are on. Each chooses its tree on validation rows, and a fifth of the table is the test.
"""

import logging
import math
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import nni
import numpy as np
import pandas as pd
from harness import command_line, print_machine, print_table
from nni.nas.experiment import NasExperiment, NasExperimentConfig
from nni.nas.strategy import Random, RegularizedEvolution
from sklearn.model_selection import train_test_split

import ant_nas
from ant_nas.nni import ANTSpace, GrowthStrategy, TreeEvaluator


def run(space: ANTSpace, strategy: Any, evaluator: Any = None, **budget: int) -> tuple[Any, int, float]:
    """The best model, the number of trials, and the seconds."""
    experiment = NasExperiment(
        space, evaluator, strategy, NasExperimentConfig("sequential", "simplified", **budget)
    )
    started = time.perf_counter()
    try:
        experiment.run()
        seconds = time.perf_counter() - started
        return experiment.export_top_models()[0], len(list(strategy.list_models(sort=False))), seconds
    finally:
        experiment.stop()


if __name__ == "__main__":
    parser = command_line(__doc__, out=False)
    parser.add_argument("table")
    parser.add_argument("target", help="a column of classes")
    parser.add_argument("--max-path-params", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print_machine("nni")
    nni.enable_global_logging(False)
    logging.getLogger("nni").setLevel(logging.WARNING)

    results = defaultdict(list)
    for seed in range(arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            known, test = train_test_split(pd.read_csv(arguments.table), test_size=0.2, random_state=seed)
            known.to_csv(path := Path(folder, "known.csv"), index=False)
            space = ANTSpace(
                data=str(path), target=arguments.target, seed=seed, max_path_params=arguments.max_path_params
            )
            _, n_trials, budget = run(space, GrowthStrategy(out=Path(folder, "growth")))
            found = {"Growth": (Path(folder, "growth"), n_trials, budget)}
            # The default population of 100 would not be drawn in this time.
            evolution = RegularizedEvolution(population_size=4, sample_size=2, mutation_prob=0.1, seed=seed)
            for strategy in (Random(seed=seed), evolution):
                name = type(strategy).__name__
                evaluator = TreeEvaluator(out=Path(folder, name))
                # The sequential engine takes this for the time of all trials together.
                best, n_trials, seconds = run(
                    space, strategy, evaluator, max_trial_duration=math.ceil(budget)
                )
                found[name] = evaluator.folder(best), n_trials, seconds
            for name, (saved, n_trials, seconds) in found.items():
                model = ant_nas.load(saved)
                error = model.evaluate(test)["single"]["error"]
                results[name].append((seconds / budget, n_trials, len(model.trees[0].leaves()), error))

    print_table(
        ["Strategy", "Time ÷ growth's", "NNI trials", "Leaves", "Test error", "By seed"],
        (
            [
                name,
                *map(format, np.mean(runs, axis=0), [".2f", ".0f", ".0f", ".2%"]),
                ", ".join(f"{error:.2%}" for *_, error in runs),
            ]
            for name, runs in results.items()
        ),
    )
