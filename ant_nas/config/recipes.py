"""A recipe is a set of defaults for `TreeSettings`, and nothing else."""

from typing import Any

RECIPES: dict[str, dict[str, Any]] = {
    "fast": {
        "training": {
            "tune": True,
            "optimizer": "muon",
            "learning_rate": 0.01,
            "batch_size": 128,
            "weight_decay": 0.05,
            "label_smoothing": 0.1,
        },
        "growth": {"epochs": 0.4, "min_steps": 120, "patience": None},
        "refinement": {"epochs": 4, "min_steps": 1000, "max_epochs": 300, "final_factor": 10},
        "experimental": {
            "hard_growth": True,
            "inherit": True,
            "train_keep": True,
            "augment_growth": False,
            "split_significance": 2,
            "long_steps": True,
            "min_rows_to_split": 100,
            "balance": 0.1,
            "calibrate": True,
            "intercept": True,
            "decay_epochs": None,
            "n_checks": 20,
            "trial_share": 0.07,
        },
    },
    "paper": {
        "training": {
            "tune": False,
            "optimizer": "adam",
            "learning_rate": 0.001,
            "batch_size": 512,
            "weight_decay": 0,
            "label_smoothing": 0,
        },
        "split": {"validation": 0.1},
        # The paper ends a candidate by patience alone; the epochs are only a bound.
        "growth": {"epochs": 100, "min_steps": 0, "patience": 5},
        "refinement": {"epochs": 100, "min_steps": 0, "max_epochs": None, "final_factor": 0},
        "experimental": {
            "hard_growth": False,
            "inherit": False,
            "train_keep": False,
            "augment_growth": True,
            "split_significance": 0,
            "long_steps": False,
            "min_rows_to_split": 0,
            "balance": 0,
            "calibrate": False,
            "decay_epochs": 50,
            "n_checks": None,
            "trial_share": 1,
        },
    },
}
