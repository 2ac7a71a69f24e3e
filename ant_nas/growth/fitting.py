"""One tree from start to finish: growth, then refinement. `grow`, the search and NNI all come here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.history import History
from ant_nas.growth.machine import Growth
from ant_nas.growth.methods.probe import soften
from ant_nas.growth.plan import Plan
from ant_nas.model.mixture import Inference
from ant_nas.model.tree import Tree
from ant_nas.predictor.calibration.intercept import fit_intercept
from ant_nas.predictor.calibration.intervals import Intervals
from ant_nas.predictor.calibration.tuning import tune
from ant_nas.predictor.scoring.evaluation import leaf_shares, score_both
from ant_nas.predictor.scoring.metrics import METRICS, Metric, Scores
from ant_nas.predictor.scoring.scorers import chosen_metric
from ant_nas.predictor.storing.serialization import Member, Scoring
from ant_nas.training.loop import TrainingState
from ant_nas.training.schedule import Schedule

_GROWTH_SHARE = 0.55
"""The most of a tree's time that growth may take."""
_ROOT_SHARE = 0.25
"""The most of growth's time that the root may take, so that a few more steps fit."""
_CANDIDATE_SHARE = 0.6
"""The most of growth's remaining time that any other candidate may take, or a root that is a probe."""

RemoteEvaluator = Callable[[Snapshot, Sequence[Proposal]], list[Candidate]]
"""Trains a leaf's candidates somewhere else. An empty answer ends growth."""


@dataclass(frozen=True)
class FittedTree:
    """A tree that has been grown, refined and calibrated. It is scored when that is first asked for."""

    tree: Tree
    history: History
    selection: Rows
    """The rows that rank trees."""
    inference: Inference = "single"
    metric: Metric | None = None
    """What ranks trees, if not the NLL."""
    intervals: Intervals | None = None

    @cached_property
    def member(self) -> Member:
        shares = leaf_shares(self.tree, self.selection)
        scoring = Scoring(self.tree, self.selection, self.metric)
        return Member(self.tree, shares, self.validation, self.intervals, scoring)

    @cached_property
    def validation(self) -> dict[str, Scores]:
        """The scores on `selection`, for both inference modes."""
        return score_both([self.tree], self.selection, self.metric)

    @property
    def objective(self) -> float:
        """What the outer study minimises: the NLL, the metric, or minus a metric that is better high."""
        metric = self.metric or METRICS["nll"]
        scores = self.validation[self.inference]
        if metric.name not in scores:
            raise SearchError(f"the {metric.noun} is undefined on the validation rows")
        return metric.loss(scores[metric.name])


def fit_tree(
    plan: Plan,
    data: Dataset,
    seed: int,
    *,
    effort: float = 1.0,
    budget: Budget = UNLIMITED,
    final: bool = False,
    start: Snapshot | None = None,
    origin: Tree | None = None,
    callbacks: Sequence[Callback] = (),
    remote: RemoteEvaluator | None = None,
) -> FittedTree:
    """Take a tree through what is left of its growth, and through one refinement.

    Args:
        plan: The settings, and the layout within their caps.
        data: The splits, on the device to train on.
        seed: All randomness derives from it.
        effort: A factor on the recipe's lengths.
        budget: Schedules are compressed to end within it.
        final: Whether the refinement is the long one.
        start: A tree to go on from, in place of a new one.
        origin: A tree for the first step of growth to train, in place of the layout's root.
        callbacks: They are called in order.
        remote: What trains the candidates, if this process should not.
    """
    settings = plan.settings
    growth = Growth(plan, data, seed, effort, (start.tree, start.history) if start else None, origin)
    is_pretrained = plan.layout.trunk.is_pretrained
    root_share = _CANDIDATE_SHARE if is_pretrained else _ROOT_SHARE
    _grow(growth, budget.share(_GROWTH_SHARE), root_share, callbacks, remote)
    tree = growth.tree
    history = growth.history
    schedule = Schedule.for_refinement(settings, data.n_training_rows, effort, final=final)

    def after_step(state: TrainingState) -> None:
        for callback in callbacks:
            callback.on_refinement_step(RefinementStep(Snapshot(tree, history, state), state, schedule))

    state = start.refinement if start else None
    if is_pretrained and settings.experimental.calibrate and not (state or history.refinements):
        soften(tree)
    refinement = growth.method.refine(schedule, budget, after_step, state)
    history = history.model_copy(update={"refinements": (*history.refinements, refinement)})

    # What turns the tree's outputs into answers is fitted on rows that it was not trained on.
    metric = chosen_metric(settings.metric, data)
    if settings.experimental.intercept and settings.inference == "single":
        fit_intercept(tree, data.validation)
    tune(tree, data.validation, settings.inference, metric)
    intervals = None
    if data.preprocessing.targets.task == "regression":
        intervals = Intervals.fit(tree, data.train, data.validation, settings.inference)
    return FittedTree(tree, history, data.selection, settings.inference, metric, intervals)


def evaluate_candidate(
    growth: Growth, proposal: Proposal, callbacks: Sequence[Callback], budget: Budget = UNLIMITED
) -> Candidate:
    def after_step(state: TrainingState) -> None:
        for callback in callbacks:
            callback.on_candidate_step(proposal, state)

    for callback in callbacks:
        callback.on_candidate_start(proposal)
    candidate = growth.evaluate(proposal, after_step, budget)
    for callback in callbacks:
        callback.on_candidate_end(candidate)
    return candidate


def _grow(
    growth: Growth,
    budget: Budget,
    root_share: float,
    callbacks: Sequence[Callback],
    remote: RemoteEvaluator | None,
) -> None:
    """Take steps of growth until no leaf is left, or no time.

    A step with rivals is not begun unless there is time for it, so that they get equal training.
    """
    step_seconds = 0.0
    while proposals := growth.propose():
        step = budget.share(_CANDIDATE_SHARE if proposals[0].step else root_share)
        if len(proposals) > 1 and step_seconds > budget.left:
            break
        if remote:
            candidates = remote(Snapshot(growth.tree, growth.history), proposals)
        else:
            candidates = [
                evaluate_candidate(growth, each, callbacks, step.then(step.seconds)) for each in proposals
            ]
        if not candidates:
            break
        growth.commit(candidates)
        for callback in callbacks:
            callback.on_decision(Snapshot(growth.tree, growth.history))
        step_seconds = step.elapsed
    growth.stop()
