"""Two findings of Tanno et al. on CIFAR-10, tried with the `fast` recipe: that trees grow with the data, and
that the first split parts natural from man-made things.

    python benchmarks/findings.py --cifar10 CIFAR --out DIR

Every tree is limited by its steps and not by the clock. Each finished one is kept in DIR.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from experiments.hierarchy import separated
from harness import absolute, command_line, kept, print_machine, print_table, run_all

from ant_nas.config.overrides import collect_overrides
from ant_nas.config.problem import Problem, load_problem
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.plan import Plan
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import score
from ant_nas.predictor.trace import Trace

SIZES = (50, 500, 5_000, 45_000)
SMALL = {
    "modules.transformer.width": 12,
    "modules.transformer.layers": 1,
    "training.batch_size": 64,
    "growth.min_steps": 80,
    "refinement.min_steps": 200,
    "refinement.epochs": 1,
    "experimental.n_checks": 3,
}
STEP_BY_STEP = {
    "growth.root_transformers": 1,
    "growth.max_transformers": 5,
    "modules.widen": 1.5,
    "experimental.split_gain": 0,
}
ONE_SPLIT = {"growth.fixed": True, "growth.actions": ["split"], "growth.max_leaves": 2}


def grown(path: Path | None, settings: dict[str, Any], n_rows: int, seed: int) -> tuple[Tree, Problem]:
    problem = load_problem("cifar10", collect_overrides(SMALL | settings, {}), path)
    data = replace(problem.data, train=problem.data.train.thinned(n_rows))
    return fit_tree(Plan.of(problem.study.settings, problem.data), data, seed).tree, problem


def size(path: Path | None, n_rows: int, seed: int) -> list[str]:
    tree, problem = grown(path, STEP_BY_STEP, n_rows, seed)
    counts = [n_rows, len(tree.leaves()), sum(part.role == "transformer" for part in tree.root.parts)]
    counts.append(sum(parameter.numel() for parameter in tree.parameters()))
    return [*(f"{n:,}" for n in counts), f"{score([tree], problem.test, 'single')['error']:.1%}"]


def first_split(path: Path | None, seed: int) -> list[str]:
    """A class is listed on the side that takes over two thirds of its test images."""
    tree, problem = grown(path, ONE_SPLIT, SIZES[-1], seed)
    return [str(seed), *separated(problem, Trace.of(tree, problem.test), "")]


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("--cifar10", type=absolute, metavar="PATH")
    given = parser.parse_args()
    sizes = {f"size-{n}": partial(size, given.cifar10, n, 0) for n in SIZES}
    splits = {f"split-{seed}": partial(first_split, given.cifar10, seed) for seed in range(given.seeds)}
    calls = [partial(kept, given.out / f"{name}.json", call) for name, call in (sizes | splits).items()]
    print_machine()
    rows = run_all(calls, given.jobs)
    print_table(["Images", "Leaves", "Transformers", "Parameters", "Test error"], rows[: len(sizes)])
    print()
    print_table(["Seed", "Left", "Right", "Man-made, left / right"], rows[len(sizes) :])
