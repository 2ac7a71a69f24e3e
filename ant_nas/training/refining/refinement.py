"""Training all of a grown tree together."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.common.schema import Schema
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.exits import exits_of
from ant_nas.model.mixture import Mixture
from ant_nas.model.nodes import NodePath
from ant_nas.model.packing import Pack
from ant_nas.model.torch_state import derive, seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import likelihood_for, scan, score
from ant_nas.training.batches import Augmented, Batch, BatchSource, ShuffledRows, mixed_source
from ant_nas.training.loop import Loss, TrainingState, place, train
from ant_nas.training.objective import Objective, trainable_tree
from ant_nas.training.refining.compiling import Compiler
from ant_nas.training.refining.exits import fit_threshold, keep_within
from ant_nas.training.refining.pruning import prune, prune_deep
from ant_nas.training.refining.resolution import shrunk, takes_smaller_images
from ant_nas.training.refining.scales import N_ROWS, fit_scales
from ant_nas.training.schedule import Schedule
from ant_nas.training.settings import FitSettings

Curve = tuple[tuple[int, float], ...]
"""The step and the NLL of each validation."""

_EXACT_SHARE = 0.85
"""For int8, the share of a schedule that trains without rounding, which is faster."""


class Refinement(Schema):
    curve: Curve
    pruned: tuple[NodePath, ...] = ()
    """Each path is as it was at the moment of its cut."""
    n_steps: int
    n_planned_steps: int

    @property
    def best_step(self) -> int:
        step, _ = min(self.curve, key=lambda check: check[1])
        return step


def refine(
    tree: Tree,
    data: Dataset,
    settings: FitSettings,
    schedule: Schedule,
    seed: int,
    *,
    budget: Budget = UNLIMITED,
    after_step: Callable[[TrainingState], None] = lambda state: None,
    state: TrainingState | None = None,
) -> Refinement:
    """Train the tree, leave it at its best validation, and prune it. Given a `state`, go on from there."""
    place(tree, data.train.device)

    with trainable_tree(tree, settings) as trained:
        root = trained.eval().root

        def validate() -> float:
            round_tree(trained, data, settings)
            fit_threshold(trained, data.validation, settings.max_mean_macs)
            return validation_nll(trained, data.validation, settings)

        if state is None:
            state = TrainingState()
            state.record(trained, validate())
        if schedule.n_steps:
            with seeded(derive(seed, "refinement", state.n_steps), data.train.device):
                train(
                    trained,
                    training_source(data, settings),
                    tree_loss(trained, data.n_training_rows, settings),
                    validate,
                    settings.training,
                    schedule,
                    budget=budget,
                    after_step=after_step,
                    state=state,
                )
    round_tree(tree, data, settings)
    below = settings.refinement.prune_below
    if isinstance(root, Pack):
        pruned = prune_deep(tree.eval(), data.synthetic or data.train, below)
    else:
        rows = data.validation if exits_of(root) else data.train  # an exit is surer of what it trained on
        pruned = prune(tree.eval(), rows, settings.inference, below)
    if settings.max_mean_macs and data.selection is not data.validation:
        keep_within(tree, data.selection, settings.max_mean_macs)
    return Refinement(
        curve=tuple(state.curve),
        pruned=tuple(pruned),
        n_steps=state.n_steps,
        n_planned_steps=schedule.n_steps,
    )


def round_tree(tree: Tree, data: Dataset, settings: FitSettings) -> None:
    """Put the tree at the settings' precision.

    The scales follow the weights, so the best weights get back those with which they were validated.
    """
    tree.root.set_precision(settings.precision)
    if settings.precision != "float32":
        rows = data.train.thinned(N_ROWS)
        fit_scales(tree, rows.x(torch.arange(len(rows), device=rows.device)))


def training_source(data: Dataset, settings: FitSettings) -> BatchSource:
    real = partial(ShuffledRows, data.train)
    synthetic = partial(ShuffledRows, data.synthetic) if data.synthetic else None
    source = mixed_source(real, synthetic, settings.training, likelihood_for(data.preprocessing))
    augmentation = data.preprocessing.inputs.augmentation(settings.augment)
    return Augmented(source, augmentation) if augmentation else source


def tree_loss(tree: Tree, n_rows: int, settings: FitSettings) -> Loss:
    """The objective of a whole tree, which is compiled if the training proves long."""
    smoothing = settings.training.label_smoothing
    objective = Objective(tree.root, tree.likelihood, settings, smoothing=smoothing, n_rows=n_rows)
    low_until = settings.training.low_resolution if takes_smaller_images(tree.root) else 0
    exact_until = 0 if settings.precision == "float32" else _EXACT_SHARE
    compiler = Compiler(
        objective.mixture, tree, settings.experimental.compile_seconds, [low_until, exact_until]
    )

    def loss(batch: Batch, progress: float) -> Tensor:
        precision = settings.precision if progress >= exact_until else "float32"
        if precision not in ("float32", tree.root.precision):
            fit_scales(tree, batch.inputs)  # The last validation may be long ago.
        tree.root.set_precision(precision)
        objective.mixture = compiler.forward_at(progress)
        if progress < low_until:
            batch = batch._replace(inputs=shrunk(batch.inputs))
        return objective(batch, progress)

    return loss


def validation_nll(tree: Tree, rows: Rows, settings: FitSettings) -> float:
    """Calibrate first, so that neither label smoothing nor overconfidence hides the better model."""
    if not settings.experimental.calibrate:
        return score([tree], rows, settings.inference)["nll"]
    likelihood = tree.likelihood
    log_reach, outputs = scan(
        [tree], rows, lambda x, _: tree.root.mixture(x, settings.inference), settings.inference
    )
    likelihood.calibrate(log_reach, outputs, rows.y, rows.weights)
    calibrated = Mixture(log_reach, likelihood.widen(outputs, likelihood.spread))
    return -rows.mean(calibrated.log_prob(likelihood, rows.y)).item()
