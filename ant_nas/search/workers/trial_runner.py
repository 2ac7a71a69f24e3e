"""Running one trial or final refinement that a worker has claimed."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import optuna
from optuna.trial import TrialState

from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.growth import checkpoint
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.candidates import Proposal
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.fitting import FittedTree, fit_tree
from ant_nas.growth.inheritance import inherited
from ant_nas.growth.limits.axes import AXES
from ant_nas.model.torch_state import derive
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.confidence import ranking_noise
from ant_nas.predictor.storing import store
from ant_nas.search.policy.selection import best_of_each_tree, first_trial
from ant_nas.search.policy.steering import SteeredStudy
from ant_nas.search.policy.tuner import Tuner, percent_done
from ant_nas.search.run.growth_study import GrowthStudy
from ant_nas.search.run.queue import QueuedTrial, TrialQueue, outer_trials
from ant_nas.search.run.records import Timing, TrialRecord
from ant_nas.search.run.run import Run
from ant_nas.search.workers.job import Job
from ant_nas.training.failures import Diverged, describe_failure
from ant_nas.training.loop import TrainingState, place
from ant_nas.training.schedule import Schedule

log = logging.getLogger(__name__)

_ON_SCHEDULE = 0.9
"""A refinement that has taken this share of the planned steps counts as not cut short."""


@dataclass(frozen=True)
class WorkerContext:
    """What a worker lends to each of its trials."""

    job: Job
    run: Run
    queue: TrialQueue
    steered: SteeredStudy
    data: Dataset
    token: str
    set_activity: Callable[[str], None]
    """Raises if the worker must stop."""
    callbacks: Sequence[Callback] = ()


class _Pruned(Exception):
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


class TrialRunner(Callback):
    """Fits a trial's tree. As a callback it saves checkpoints, reports the curve and asks the pruner."""

    def __init__(self, context: WorkerContext, entry: QueuedTrial, budget: Budget) -> None:
        self._context = context
        self._entry = entry
        self._run = context.run
        self._saved_at = self._verified_at = time.time()
        cap = entry.record.cap
        trials = [each for each in outer_trials(context.queue.entries()) if each.record.cap == cap]
        (origin,) = (each.trial for each in trials if each.trial.number == entry.tree.trial)
        self._plan = context.job.study.plan(context.data, origin.params, cap)
        self._settings = self._plan.settings
        self._allowance = entry.record.budget
        # With less time left than its allowance, this trial may get fewer steps than its peers.
        self._is_hurried = budget.left < (self._allowance.seconds or math.inf)
        self._budget = budget.share(1).limited_to(self._allowance.seconds)
        self._since_growth = self._budget
        self._has_one_objective = context.job.study.settings.second_objective is None
        is_prunable = self._has_one_objective and entry.kind == "trial"
        self._tuner = Tuner(trials, self._allowance, n_objectives=1) if is_prunable else None
        self._curve = dict(entry.trial.intermediate_values)
        self._checkpoint = self._run.folder.checkpoint(entry.label)
        self._first_step = 0

    def run(self) -> None:
        """Finish the trial as complete or pruned, or raise."""
        context = self._context
        entry = self._entry
        context.queue.annotate(entry, TrialRecord(settings=self._plan.summary()))
        seed = derive(entry.record.seed, entry.label)
        start = self._starting_point()
        if start and start.refinement:
            self._first_step = start.refinement.n_steps
        growth_study = GrowthStudy(
            self._run.database.storage, self._run.growth_study_name(entry.tree), self._settings
        )
        try:
            fitted = fit_tree(
                self._plan,
                context.data,
                seed,
                effort=self._allowance.effort,
                budget=self._budget,
                final=entry.kind == "final" and self._settings.refinement.final_factor >= 1,
                start=start,
                origin=None if start else self._inherited(seed),
                callbacks=[*context.callbacks, self, growth_study],
            )
        except _Pruned as pruned:
            self._prune(pruned.snapshot)
        else:
            self._complete(fitted)

    def on_candidate_step(self, proposal: Proposal, state: TrainingState) -> None:
        self._set_activity(f"growing: step {proposal.step}, {proposal.name} at leaf {proposal.leaf}")

    def on_decision(self, snapshot: Snapshot) -> None:
        self._save(snapshot)
        self._since_growth = self._budget.share(1)

    def on_refinement_step(self, step: RefinementStep) -> None:
        self._set_activity(f"refining: {step.state.progress:.0%}, validation NLL {step.state.best_nll:.4f}")
        if self._has_one_objective and step.state.fresh_nll is not None:
            self._report(step, step.state.fresh_nll)
        if time.time() - self._saved_at >= self._settings.experimental.checkpoint_seconds:
            self._save(step.snapshot)

    def _report(self, step: RefinementStep, nll: float) -> None:
        state = step.state
        percent = percent_done(step)
        if percent in self._curve:
            return
        self._curve[percent] = nll
        self._run.database.storage.set_trial_intermediate_value(self._entry.id, percent, nll)
        # A curve that the clock has compressed would lose to its peers unfairly.
        is_behind = self._is_hurried and state.n_steps < _ON_SCHEDULE * state.progress * step.schedule.n_steps
        if percent < 100 and not is_behind and self._should_prune():
            raise _Pruned(step.snapshot)

    def _should_prune(self) -> bool:
        """A search ends with a model, so a user's pruner is overruled until there is one."""
        context = self._context
        if self._tuner is None:
            return False
        if context.job.steering.pruner is None:
            return self._tuner.should_prune(self._curve)
        return context.steered.should_prune(self._entry) and bool(context.queue.results())

    @property
    def _seconds(self) -> float:
        return round(self._budget.elapsed, 2)

    def _set_activity(self, activity: str) -> None:
        self._context.set_activity(f"{self._entry.label}, {activity}")
        if time.time() - self._verified_at > 1:
            self._context.queue.verify(self._entry, self._context.token)
            self._verified_at = time.time()

    def _save(self, snapshot: Snapshot) -> None:
        self._context.queue.verify(self._entry, self._context.token)
        checkpoint.save(self._checkpoint, snapshot)
        self._saved_at = time.time()

    def _starting_point(self) -> Snapshot | None:
        """This trial's checkpoint; or else the tree's best model so far; or else nothing."""
        folder = self._run.folder
        tree = self._entry.tree
        if self._checkpoint.exists():
            try:
                return checkpoint.load(self._checkpoint, self._context.data.preprocessing)
            except InputError as error:
                log.warning(f"{error} Starting {self._entry.label} again; finished models are not affected.")
        if earlier := best_of_each_tree(each for each in self._context.queue.results() if each.tree == tree):
            (member,), _ = store.load(folder.model(earlier[0].label))
            return Snapshot(member.tree, folder.read_history(earlier[0].label))
        if self._run.database.has_study(name := self._run.growth_study_name(tree)):
            optuna.delete_study(study_name=name, storage=self._run.database.storage)
        return None

    def _inherited(self, seed: int) -> Tree | None:
        """Return the tree that this trial grows on from, if it has a parent with weights that suit it."""
        if (parent := self._entry.record.parent) is None:
            return None
        origin = None
        try:
            (member,), _ = store.load(self._run.folder.model(parent))
        except InputError as error:
            log.warning(f"{error} Growing {self._entry.label} from nothing.")
        else:
            origin = inherited(member.tree, self._plan.layout, self._context.data, seed)
        if origin is None:
            self._context.queue.annotate(self._entry, TrialRecord(parent=None))
        return origin

    def _prune(self, snapshot: Snapshot) -> None:
        """As in Optuna, its value is the last one reported, unless the study's values are of a metric."""
        context = self._context
        self._tell_listeners(FittedTree(snapshot.tree, snapshot.history, context.data.selection))
        values = None if context.job.study.settings.metric else [self._curve[max(self._curve)]]
        with context.queue.holding(self._entry, context.token):
            context.queue.finish(self._entry, TrialState.PRUNED, TrialRecord(seconds=self._seconds), values)

    def _complete(self, fitted: FittedTree) -> None:
        context = self._context
        entry = self._entry
        refinement = fitted.history.refinements[-1]
        timing = self._timing(refinement.n_steps)
        self._set_activity("scoring")
        deployed = fitted.validation[self._settings.inference]
        if not math.isfinite(deployed["nll"]):
            raise Diverged
        self._tell_listeners(fitted)
        is_short = refinement.n_steps < _ON_SCHEDULE * refinement.n_planned_steps
        record = TrialRecord.of_tree(
            fitted.member,
            deployed,
            steps=refinement.n_steps,
            cut_short=is_short and (self._is_hurried or entry.kind == "final"),
            timing=timing,
            validation=fitted.validation,
            seconds=self._seconds,
        )
        if frontier := context.job.study.settings.frontier:
            cost = AXES[frontier].cost(
                fitted.tree.root, self._plan.layout.signature, self._settings.precision
            )
            record = record.model_copy(update={"cost": cost})
        if noise := self._noise_of_lead(fitted):
            record = record.model_copy(update={"noise": noise})
        values = [fitted.objective]
        if second := context.job.study.settings.second_objective:
            values.append(fitted.tree.costs(fitted.member.shares)[second]["max_path"])
        with context.queue.holding(entry, context.token):
            store.save(self._run.folder.model(entry.label), [fitted.member], context.data.preprocessing)
            self._run.folder.write_history(entry.label, fitted.history)
            context.queue.finish(entry, TrialState.COMPLETE, record, values)

    def _noise_of_lead(self, fitted: FittedTree) -> float | None:
        """If a brief trial leads the first of its peers, return how large a lead chance could give it."""
        if self._entry.kind != "trial" or not self._settings.experimental.brief_trials:
            return None
        own = self._allowance, self._entry.record.cap
        peers = [
            each for each in self._context.queue.results() if (each.record.budget, each.record.cap) == own
        ]
        first = first_trial(peers)
        if first is None or fitted.objective >= first.values[0]:
            return None
        try:
            (member,), _ = store.load(self._run.folder.model(first.label))
        except InputError:  # The choice of the best model says that it is damaged.
            return None
        place(member.tree, fitted.selection.device)
        return ranking_noise(fitted.tree, member.tree, fitted.selection, fitted.inference, fitted.metric)

    def _tell_listeners(self, fitted: FittedTree) -> None:
        # The tree may have stopped short of its plan.
        self._context.queue.annotate(self._entry, TrialRecord(settings=self._plan.summary(fitted.tree)))
        for listener in self._context.job.listeners:
            try:
                listener(self._run, self._entry, fitted, self._context.data)
            except Exception as error:
                log.debug("A listener failed", exc_info=True)
                log.warning(
                    f"{self._entry.label} goes on without {listener.__name__}: {describe_failure(error)}"
                )

    def _timing(self, n_steps: int) -> Timing:
        """Measure what the planner needs to foresee the time of this tree's final refinement."""
        n_rows = self._context.data.n_training_rows
        final = Schedule.for_refinement(self._settings, n_rows, self._allowance.effort, final=True)
        step_seconds = self._since_growth.elapsed / max(1, n_steps - self._first_step)
        return Timing(step_seconds=step_seconds, final_steps=final.n_steps)
