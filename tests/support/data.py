"""Small seeded data sets, and settings under which a search of them takes a second."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from ant_nas.config.overrides import collect_overrides
from ant_nas.config.problem import load_problem

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = {
    "growth.min_steps": 20,
    "growth.max_leaves": 3,
    "growth.max_transformers": 2,
    "refinement.min_steps": 40,
    "refinement.epochs": 1,
    "refinement.final_factor": 2,
    "training.batch_size": 32,
    "modules.transformer.width": 8,
    "teacher": "none",
}
TINY = QUICK | {"growth.max_leaves": 2, "growth.max_transformers": 1}
"""With one step of growth after the root, for tests that run many searches."""
QUICK_TEACHER = {
    "experimental.teacher_effort": 0.05,
    "experimental.min_rows_to_teach": 16,
    "experimental.max_synthetic_rows": 2000,
    "refinement.refit_steps": 10,
}
QUICK_TAUGHT = {key: value for key, value in TINY.items() if key != "teacher"} | QUICK_TEACHER
QUICK_TAUGHT |= {"growth.epochs": 0, "refinement.epochs": 0}
"""The default path for a table, with the built-in teacher, its synthetic rows and the refit."""

QUICK_FLAGS = [word for key, value in QUICK.items() for word in ("--set", f"{key}={value}")]
LINEAR_LEAVES = {
    "modules.root": None,
    "modules.transformer": None,
    "modules.router": "linear",
    "modules.solver": "linear",
    "training.learning_rate": 0.05,
    "training.batch_size": 64,
    "growth.min_steps": 100,
    "growth.max_leaves": 4,
    "refinement.min_steps": 100,
    "refinement.final_factor": 0,
    "teacher": "none",
}
"""With no transformers, only splits can fit `folded`."""


def blobs_frame(n=300, seed=0):
    random = np.random.default_rng(seed)
    kind = random.integers(3, size=n)
    return pd.DataFrame(
        {
            "a": (3 * (kind == 1) + random.normal(0, 0.6, n)).round(2),
            "b": (3 * (kind == 2) + random.normal(0, 0.6, n)).round(2),
            "colour": random.choice(["red", "green", "grün"], n),
            "kind": np.array(["ant", "bee", "wasp"])[kind],
        }
    )


def folded(n=800, seed=0):
    """Inputs and y = |x₀| + x₁ / 4, which is linear on either side of a fold."""
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (n, 2))
    return x, np.abs(x[:, 0]) + x[:, 1] / 4 + random.normal(0, 0.1, n)


def stripes(n=160, shape=(10, 14, 3), seed=0):
    """Noisy images with horizontal (0) or vertical (1) stripes."""
    random = np.random.default_rng(seed)
    y, x = np.arange(n) % 2, random.integers(0, 80, (n, *shape)).astype(np.uint8)
    x[y == 0, ::3] += 150
    x[y == 1, :, ::3] += 150
    return x, y


def write_class_folders(folder, names=("across", "down"), **options):
    for n, (image, label) in enumerate(zip(*stripes(**options), strict=True)):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / names[label] / f"{n:04}.png")
    return folder


def problem_of(data, target=None, study=None, **settings):
    """Settings are dotted keys, passed as `**{...}`."""
    return load_problem(study, collect_overrides(settings, {"data.target": target}), data)


def truth(frame):
    return np.sin(3 * frame["a"]) + np.abs(frame["b"]) + (frame["soil"] == "clay")


def waves(n=400, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (n, 2)), columns=["a", "b"])
    frame["soil"] = random.choice(["clay", "sand"], n)
    return frame.assign(y=truth(frame) + random.normal(0, 0.05, n))


class Oracle:
    def __init__(self, shift=0):
        self.shift = shift

    def predict(self, frame):
        return truth(frame) + self.shift


FRONTIER = {"data": waves(), "target": "y", "teacher": Oracle(), "metric": "mae", "trials": 4}
FRONTIER |= {"frontier": "n_params", "max_path_params": 150}
FRONTIER["set"] = QUICK_TAUGHT | {"modules.transformer.width": 32, "refinement.min_steps": 30}
"""A search with one trial under each of four caps, all of which narrow the tree."""
