"""Carrying out one trial or final refinement that a worker has claimed."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import TrialState

from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.predictor import store
from ant_nas.predictor.scoring import leaf_shares, score_both
from ant_nas.search.growth_study import GrowthStudy
from ant_nas.search.job import Job
from ant_nas.search.ledger import Entry, Ledger
from ant_nas.search.outcomes import best_of_each_tree, tree_facts
from ant_nas.search.run import Run
from ant_nas.search.tuner import Tuner
from ant_nas.training import checkpoint
from ant_nas.training.budget import Budget, Schedule
from ant_nas.training.candidates import Candidate, Proposal
from ant_nas.training.checkpoint import Snapshot
from ant_nas.training.failures import Diverged
from ant_nas.training.loop import Fit
from ant_nas.training.pipeline import Driver, Trainer, grow_and_refine
from ant_nas.training.seeding import derive

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench:
    """What a worker lends to each of its tasks."""

    job: Job
    run: Run
    ledger: Ledger
    data: Dataset
    token: str
    tick: Callable[[str], None]
    """Takes the current activity, and raises if the worker must stop."""
    on_check: Callable[[float], None]
    """Takes each validation NLL of refinement."""


class _Unpromising(Exception):
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


class Task(Driver):
    """Drives the growth machine for Optuna: candidates become trials, and decisions become checkpoints."""

    def __init__(self, bench: Bench, entry: Entry, deadline: float) -> None:
        self._bench, self._entry, self._run = bench, entry, bench.run
        self._started = self._refining_since = self._saved_at = self._verified_at = time.time()
        trials = self._run.trials.get_trials(deepcopy=False)
        self._settings = bench.job.study.space.configure(trials[entry.tree.trial].params)
        self._budget, self._is_final = Budget(**entry.trial.user_attrs["budget"]), entry.kind == "final"
        own_deadline = self._started + (self._budget.seconds or math.inf)
        self._deadline, self._is_hurried = min(deadline, own_deadline), deadline < own_deadline
        self._has_one_objective = len(entry.study.directions) == 1
        self._tuner = (
            Tuner(trials, self._budget, 1) if self._has_one_objective and not self._is_final else None
        )
        self._curve = dict(entry.trial.intermediate_values)
        self._checkpoint = self._run.folder.checkpoint(entry.label)
        self._growth_study: GrowthStudy | None = None
        self._first_step = 0

    def carry_out(self) -> None:
        """Finish the trial as complete or pruned, or raise."""
        bench, entry, start = self._bench, self._entry, self._starting_point()
        self._first_step = start.fit.n_steps if start and start.fit else 0
        seed = derive(entry.trial.user_attrs["seed"], entry.label)
        try:
            snapshot = grow_and_refine(
                self._settings,
                bench.data,
                seed,
                effort=self._budget.effort,
                deadline=self._deadline,
                final=self._is_final and self._settings.refinement.final_factor >= 1,
                start=start,
                driver=self,
            )
        except _Unpromising as pruned:
            self._illustrate(pruned.snapshot)
            with bench.ledger.holding(entry, bench.token):
                bench.ledger.finish(entry, TrialState.PRUNED, {"seconds": self._seconds})
        else:
            self._complete(snapshot)

    @property
    def _seconds(self) -> float:
        return round(time.time() - self._started, 2)

    def evaluate(self, snapshot: Snapshot, proposals: Sequence[Proposal], train: Trainer) -> list[Candidate]:
        return [self._evaluate(proposal, train) for proposal in proposals]

    def _evaluate(self, proposal: Proposal, train: Trainer) -> Candidate:
        if self._growth_study is None:
            name = self._bench.ledger.growth_study_name(self._entry.tree)
            self._growth_study = GrowthStudy(self._run.database, name, self._settings)
        activity = f"growing: step {proposal.step}, {proposal.action} at leaf {proposal.leaf}"
        return self._growth_study.evaluate(proposal, train, lambda _: self._tick(activity))

    def on_decision(self, snapshot: Snapshot) -> None:
        self._save(snapshot)
        if self._growth_study:
            self._growth_study.record(snapshot.history)
        self._refining_since = time.time()

    def on_refinement_step(self, snapshot: Snapshot, fit: Fit) -> None:
        self._tick(f"refining: {fit.progress:.0%}, validation NLL {fit.best_nll:.4f}")
        if time.time() - self._saved_at >= self._settings.experimental.checkpoint_seconds:
            self._save(snapshot)

    def on_refinement_check(self, snapshot: Snapshot, fit: Fit, schedule: Schedule) -> None:
        self._tick(f"refining: {fit.progress:.0%}")
        self._bench.on_check(fit.curve[-1][1])
        percent = 100 * int(fit.progress * schedule.n_checks + 1e-9) // schedule.n_checks
        if not self._has_one_objective or percent in self._curve:
            return
        self._curve[percent] = fit.curve[-1][1]
        self._run.database.storage.set_trial_intermediate_value(self._entry.id, percent, self._curve[percent])
        is_behind_schedule = self._is_hurried and fit.n_steps < 0.9 * fit.progress * schedule.n_steps
        if self._tuner and percent < 100 and not is_behind_schedule and self._tuner.should_prune(self._curve):
            raise _Unpromising(snapshot)

    def _tick(self, activity: str) -> None:
        self._bench.tick(f"{self._entry.label}, {activity}")
        if time.time() - self._verified_at > 1:
            self._bench.ledger.verify(self._entry, self._bench.token)
            self._verified_at = time.time()

    def _save(self, snapshot: Snapshot) -> None:
        self._bench.ledger.verify(self._entry, self._bench.token)
        checkpoint.save(self._checkpoint, snapshot)
        self._saved_at = time.time()

    def _starting_point(self) -> Snapshot | None:
        """This trial's checkpoint; or else the tree's best model so far; or else nothing."""
        folder, ledger, tree = self._run.folder, self._bench.ledger, self._entry.tree
        if self._checkpoint.exists():
            try:
                return checkpoint.load(self._checkpoint, self._bench.data.preprocessing)
            except InputError as error:
                log.warning(f"{error} Starting {self._entry.label} again; finished models are not affected.")
        if earlier := best_of_each_tree(outcome for outcome in ledger.outcomes() if outcome.tree == tree):
            label = earlier[0].label
            return Snapshot(store.load(folder.model(label))[0][0].tree, folder.read_history(label))
        if self._run.database.has_study(name := ledger.growth_study_name(tree)):
            optuna.delete_study(study_name=name, storage=self._run.database.storage)
        return None

    def _complete(self, snapshot: Snapshot) -> None:
        bench, entry, tree = self._bench, self._entry, snapshot.tree
        timing = self._timing(snapshot)
        self._tick("scoring")
        scores = score_both([tree], bench.data.selection)
        deployed = scores[self._settings.inference]
        if not math.isfinite(deployed["nll"]):
            raise Diverged
        member = self._illustrate(snapshot)
        second = bench.job.study.settings.second_objective
        values = [deployed["nll"], *([tree.costs(member.shares)[second]["max_path"]] if second else [])]
        facts = tree_facts(member, deployed) | timing | {"validation": scores, "seconds": self._seconds}
        with bench.ledger.holding(entry, bench.token):
            store.save(self._run.folder.model(entry.label), [member], bench.data.preprocessing)
            self._run.folder.write_history(entry.label, snapshot.history)
            bench.ledger.finish(entry, TrialState.COMPLETE, facts, values)

    def _illustrate(self, snapshot: Snapshot) -> store.Member:
        bench = self._bench
        member = store.Member(snapshot.tree, leaf_shares(snapshot.tree, bench.data.selection))
        bench.job.illustrate(self._run, self._entry, member, snapshot.history, bench.data)
        return member

    def _timing(self, snapshot: Snapshot) -> dict[str, Any]:
        """What the planner needs to know to size a final refinement of this tree."""
        refinement = snapshot.history.refinements[-1]
        step_seconds = (time.time() - self._refining_since) / max(1, refinement.n_steps - self._first_step)
        final = Schedule.for_refinement(
            self._settings, len(self._bench.data.train), self._budget.effort, final=True
        )
        return {
            "steps": refinement.n_steps,
            "cut_short": (self._is_hurried or self._is_final)
            and refinement.n_steps < 0.9 * refinement.n_planned_steps,
            "timing": {"step_seconds": step_seconds, "final_steps": final.n_steps},
        }
