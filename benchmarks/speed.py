"""The speed of growth, training and inference, each against the obvious way to do the same.

    python benchmarks/speed.py

The two sides take turns, and the median of the laps' ratios counts. Images are noise of 32×32 pixels.
"""

import copy
import statistics
import time
from collections.abc import Callable, Iterator

import torch
from harness import print_machine, print_table
from specimens import BLOCK, GAP, balanced_tree, build, noise
from torch import nn

from ant_nas.config.problem import Problem
from ant_nas.growth.leaf_view import LeafView
from ant_nas.growth.plan import choose_layout
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.mixture import Inference
from ant_nas.model.modules.part import evaluating
from ant_nas.predictor.scoring import leaf_shares
from ant_nas.predictor.signature import Signature
from ant_nas.training.batches import Batch, BatchSource, ShuffledRows
from ant_nas.training.loop import Loss, place, train
from ant_nas.training.objective import Objective
from ant_nas.training.refinement import training_source, tree_loss
from ant_nas.training.schedule import Schedule

N_ROWS = 1_024
N_STEPS = 16
LEAF = "LRL"
CPU = torch.device("cpu")


def race(name: str, ours: Callable[[], object], baseline: Callable[[], object], n_laps: int) -> list[str]:
    def lap(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    laps = [(lap(ours), lap(baseline)) for _ in range(1 + n_laps)][1:]
    own, other = map(statistics.median, zip(*laps, strict=True))
    ratio = statistics.median(other_lap / own_lap for own_lap, other_lap in laps)
    return [name, f"{1e3 * own:,.0f} ms", f"{1e3 * other:,.0f} ms", f"{ratio:.2f}"]


def settings_of(problem: Problem, **training: object) -> TreeSettings:
    settings = problem.study.space.starting_settings()
    return settings.model_copy(update={"training": settings.training.model_copy(update=training)})


def candidate_epoch(problem: Problem, inference: Inference) -> list[str]:
    """A deepening on cached features, against the same in the whole tree with all else frozen."""
    tree = balanced_tree(problem).requires_grad_(False)
    rows = problem.data.train
    settings = settings_of(problem)
    candidate = Architecture(edge=(BLOCK,), solver=GAP).build(
        tree.leaves()[LEAF].solver.in_shape, tree.likelihood
    )
    place(candidate, CPU)
    view = LeafView(tree, LEAF, rows, inference)
    whole = copy.deepcopy(tree)
    whole.graft(LEAF, copy.deepcopy(candidate))

    size = settings.training.batch_size

    def epoch(module: nn.Module, source: BatchSource, n_rows: int, loss: Loss) -> None:
        schedule = Schedule(max(1, round(n_rows / size)), n_checks=1)
        train(module, source, loss, lambda: 0.0, settings.training, schedule)

    cached = Objective(candidate, tree.likelihood, settings, smoothing=0, n_rows=len(rows))

    def uncached(batch: Batch, progress: float) -> torch.Tensor:
        return -whole(batch.inputs, inference).log_prob(tree.likelihood, batch.targets).mean()

    return race(
        f"A candidate's epoch, grown for {inference}-path",
        lambda: epoch(candidate, view.source(size), len(view), cached),
        lambda: epoch(whole.leaves()[LEAF], ShuffledRows(rows, size), len(rows), uncached),
        n_laps=7,
    )


def chain_training(problem: Problem, optimizer: str) -> list[str]:
    """Refinement, against a loop with fused AdamW on images that are already normalised and augmented."""
    settings = settings_of(problem, optimizer=optimizer)
    rows = problem.data.train
    likelihood = balanced_tree(problem).likelihood
    tree = build(
        choose_layout(settings, Signature(problem.data.preprocessing.inputs.shape, likelihood)).chain(),
        problem,
    )
    leaf = copy.deepcopy(tree.leaves()[""])
    network = nn.Sequential(*(layer for part in [*leaf.transformers, leaf.solver] for layer in part.module))
    adam = torch.optim.AdamW(network.train().parameters(), fused=True)
    size = settings.training.batch_size
    ready = [(rows.x(batch), rows.y[batch]) for batch in torch.arange(len(rows)).split(size)]

    def plain() -> None:
        for step in range(N_STEPS):
            x, y = ready[step % len(ready)]
            nn.functional.cross_entropy(network(x), y, label_smoothing=0.1).backward()
            adam.step()
            adam.zero_grad()

    source = training_source(problem.data, settings)
    loss = tree_loss(tree, len(rows), settings)
    schedule = Schedule(N_STEPS, n_checks=1)
    return race(
        f"{N_STEPS} training steps without routers, `{optimizer}`",
        lambda: train(tree, source, loss, lambda: 0.0, settings.training, schedule),
        plain,
        n_laps=31,
    )


def single_path(problem: Problem) -> list[str]:
    tree = balanced_tree(problem)
    rows = problem.data.train
    macs = tree.costs(leaf_shares(tree, rows))["macs"]
    x = rows.x(torch.arange(len(rows))[:512])
    name = f"Single-path on {len(x)} images; multiply-accumulates ÷ {macs['multi'] / macs['single']:.2f}"
    with evaluating(tree):
        return race(name, lambda: tree(x, "single"), lambda: tree(x, "multi"), n_laps=31)


def measure(problem: Problem) -> Iterator[list[str]]:
    yield from (candidate_epoch(problem, inference) for inference in ("single", "multi"))
    yield from (chain_training(problem, optimizer) for optimizer in ("adam", "muon"))
    yield single_path(problem)


if __name__ == "__main__":
    print_machine()
    print_table(["Work", "Ours", "Baseline", "Speed-up"], measure(noise(N_ROWS)))
