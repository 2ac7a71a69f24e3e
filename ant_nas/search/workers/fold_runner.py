"""A worker's last job: growing the winner's configuration again on the folds that it can claim."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

import torch

from ant_nas.common.budget import Budget
from ant_nas.data.dataset import Dataset
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.candidates import Proposal
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.settings import BUILT_IN_TEACHER
from ant_nas.model.torch_state import derive
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.predictor.scoring.metrics import measure
from ant_nas.predictor.scoring.scorers import chosen_metric
from ant_nas.search.run.database import DatabaseError
from ant_nas.search.run.run import Run
from ant_nas.search.validation.fold_queue import FoldQueue, FoldScores
from ant_nas.search.validation.folds import Folds
from ant_nas.search.workers.heartbeat import Heartbeat
from ant_nas.search.workers.job import Job
from ant_nas.teaching.teach import teach
from ant_nas.training.failures import Diverged, describe_failure
from ant_nas.training.loop import TrainingState

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_FITTING_SHARE = 0.9
"""The rest of a fold's time is for calibrating its tree and scoring it."""


class FoldRunner(Callback):
    """As a callback it says what it is doing, which also stops it when the search is stopped."""

    def __init__(
        self, job: Job, run: Run, data: Dataset, device: torch.device, set_activity: Callable[[str], None]
    ) -> None:
        """`data` is on the CPU, where a teacher reads it."""
        self._job = job
        self._run = run
        self._folds = Folds.of(data, job.study.settings)
        self._is_taught = bool(data.synthetic)
        self._device = device
        self._set_activity = set_activity
        self._label = ""

    def run(self, heartbeat: Heartbeat, budget: Budget) -> None:
        """Go on until all folds are done or the time is up. Those left over wait for the next invocation."""
        while budget.left > 0 and (queue := FoldQueue.of(self._run, self._job.study.settings)):
            n_left = queue.n_folds - len(queue.finished())
            if not n_left:
                return
            if (fold := queue.claim(heartbeat.token, heartbeat.is_alive)) is None:
                self._set_activity("waiting")  # The worker that has the last fold may die.
                time.sleep(_POLL_SECONDS)
                continue
            self._label = f"fold {fold + 1} of {queue.n_folds}"
            own = budget.share(1 / math.ceil(n_left / self._job.n_workers))
            try:
                outcome = self._score(queue, fold, own.share(_FITTING_SHARE))
            except (OSError, DatabaseError):
                raise
            except Exception as error:
                log.debug(f"{self._label} failed", exc_info=True)
                outcome = FoldScores(failure=describe_failure(error))
            queue.finish(fold, outcome)

    def on_candidate_step(self, proposal: Proposal, state: TrainingState) -> None:
        self._set_activity(f"{self._label}, growing: step {proposal.step}")

    def on_refinement_step(self, step: RefinementStep) -> None:
        self._set_activity(f"{self._label}, refining: {step.state.progress:.0%}")

    def _score(self, queue: FoldQueue, fold: int, budget: Budget) -> FoldScores:
        study = self._job.study
        winner = queue.winner
        seed = derive(winner.record.seed, "fold", fold)
        data = self._taught(self._folds.dataset(fold), seed, budget).to(self._device)
        plan = study.plan(data, self._run.outer.trials()[winner.tree.trial].params, winner.record.cap)
        fitted = fit_tree(
            plan,
            data,
            seed,
            effort=winner.record.budget.effort,
            budget=budget,
            final=winner.kind == "final" and plan.settings.refinement.final_factor >= 1,
            callbacks=[self],
        )
        predictions = predictions_of(
            [fitted.tree.cpu()], self._folds.scored_rows(fold), plan.settings.inference
        )
        scores = measure(predictions, chosen_metric(study.settings.metric, data))
        if not math.isfinite(scores["nll"]):
            raise Diverged
        return FoldScores(scores=scores, taught=plan.is_taught)

    def _taught(self, data: Dataset, seed: int, budget: Budget) -> Dataset:
        """Each fold trains its own teacher. A user's cannot be trained again, and may know the fold."""
        study = self._job.study
        if not self._is_taught or study.settings.teacher != BUILT_IN_TEACHER:
            return data
        self._set_activity(f"{self._label}, training a teacher")
        teaching = teach(study.space.starting_settings(), data, None, seed, budget, self._device)
        return replace(data, synthetic=teaching.synthetic) if teaching else data
