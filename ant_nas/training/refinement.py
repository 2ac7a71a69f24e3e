"""Training all of a grown tree together."""

import math
from collections.abc import Callable

from torch import Tensor

from ant_nas.data.augment import augment
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import scan, score
from ant_nas.training.budget import Schedule
from ant_nas.training.compiling import Forecast, compiled
from ant_nas.training.history import Refinement
from ant_nas.training.loop import Fit, Watcher, batches, place, record_check, train
from ant_nas.training.objective import Objective
from ant_nas.training.pruning import prune
from ant_nas.training.seeding import derive, seeded
from ant_nas.training.settings import TreeSettings


def refine(
    tree: Tree,
    data: Dataset,
    settings: TreeSettings,
    schedule: Schedule,
    seed: int,
    *,
    deadline: float = math.inf,
    watcher: Watcher | None = None,
    fit: Fit | None = None,
) -> Refinement:
    """Train the tree, leave it at its best check, and prune it. Given a `fit`, go on from there."""
    place(tree, data.train.device)

    def validate() -> float:
        return _validation_nll(tree, data.validation, settings)

    if fit is None:
        fit = Fit()
        record_check(fit, tree, validate())
    if schedule.n_steps:
        with seeded(derive(seed, "refinement", fit.n_steps), data.train.device):
            loss = tree_loss(tree, data.train, settings)
            train(
                tree, loss, validate, settings.training, schedule, deadline=deadline, watcher=watcher, fit=fit
            )
    pruned = prune(tree, data.train, settings.inference, settings.refinement.prune_below)
    return Refinement(
        curve=tuple(fit.curve), pruned=tuple(pruned), n_steps=fit.n_steps, n_planned_steps=schedule.n_steps
    )


def tree_loss(tree: Tree, rows: Rows, settings: TreeSettings) -> Callable[[float], Tensor]:
    smoothing = settings.training.label_smoothing
    objective = Objective(tree.root, tree.likelihood, settings, smoothing=smoothing, n_rows=len(rows))
    positions = batches(len(rows), settings.training.batch_size, rows.device)
    forecast = Forecast(settings.experimental.compile_seconds)

    def loss(progress: float) -> Tensor:
        if forecast.calls_for_compiling(progress):
            objective.mixture = compiled(objective.mixture)
        batch = next(positions)
        return objective(augment(rows.x(batch), settings.augment), rows.y[batch], progress)

    return loss


def _validation_nll(tree: Tree, rows: Rows, settings: TreeSettings) -> float:
    """Calibrate first, so that neither label smoothing nor overconfidence hides the better model."""
    if settings.experimental.calibrate:
        likelihood = tree.likelihood
        outputs = scan([tree], rows, lambda x, _: tree.root.route(x)[1:])[0].unsqueeze(1)
        likelihood.calibrate(outputs, rows.y)
        if settings.inference == "single":
            return -likelihood.log_prob(likelihood.widen(outputs, likelihood.spread), rows.y).mean().item()
    return score([tree], rows, settings.inference)["nll"]
