"""Growth as an NNI strategy, in which every candidate is an NNI trial."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ant_nas.api.model import Model
from ant_nas.common.errors import InputError, SearchError
from ant_nas.growth import checkpoint
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.fitting import FittedTree, evaluate_candidate, fit_tree
from ant_nas.growth.machine import Growth
from ant_nas.model.architecture import Architecture
from ant_nas.model.torch_state import torch_defaults
from ant_nas.nni.imports import nni_module
from ant_nas.nni.manager import listed_parameters
from ant_nas.nni.nas.evaluator import LikelihoodReporter
from ant_nas.nni.nas.folder import StrategyFolder
from ant_nas.nni.nas.model_space import ANTSpace
from ant_nas.search.workers.devices import first_device
from ant_nas.training.refining.refinement import round_tree

log = logging.getLogger(__name__)
nni = nni_module()
nas = nni_module("nni.nas")
Strategy: Any = nni_module("nni.nas.strategy.base").Strategy


class GrowthStrategy(Strategy):
    """Grows one tree in an `ANTSpace`, each candidate as an NNI trial, then refines it and saves `out`/best.

    All its state is in the folder `out`, which the trials must see too: a new experiment given the same
    folder goes on from the last decision. It needs no evaluator.

    Args:
        out: The folder for the state and the model.

    Example:
        >>> strategy = ant_nas.nni.GrowthStrategy(out="runs/grown")
    """

    def __init__(self, *, out: str | os.PathLike[str]) -> None:
        super().__init__()
        self._out = Path(out).expanduser().resolve()

    def state_dict(self) -> dict[str, Any]:
        return {"out": str(self._out)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._out = Path(state_dict["out"])

    @torch_defaults()
    def _run(self) -> None:
        defaults = self.model_space.default()
        space = defaults.executable_model()
        if not isinstance(space, ANTSpace):
            raise InputError(f"GrowthStrategy needs an ANTSpace, not {type(space).__name__}.")
        folder = StrategyFolder(self._out)
        problem = folder.join(space)
        plan = problem.study.plan(problem.data)
        data = problem.data.to(first_device(space._options.device))
        start = checkpoint.load(folder.tree, data.preprocessing) if folder.tree.exists() else None
        if start and start.history.refinements:
            if not folder.best.exists():
                round_tree(start.tree.to(data.train.device), data, plan.settings)  # A checkpoint has floats.
                fitted = FittedTree(start.tree, start.history, data.selection)
                Model([fitted.member], data.preprocessing).save(folder.best)
            return
        saver = _Checkpointer(folder.tree, plan.settings.experimental.checkpoint_seconds)
        remote = _NniEvaluator(self, space, folder)
        fitted = fit_tree(plan, data, space._seed, start=start, callbacks=[saver], remote=remote)
        Model([fitted.member], data.preprocessing).save(folder.best)
        checkpoint.save(folder.tree, Snapshot(fitted.tree, fitted.history))


class _Checkpointer(Callback):
    def __init__(self, path: Path, interval: float) -> None:
        self._path = path
        self._interval = interval
        self._saved_at = 0.0

    def on_decision(self, snapshot: Snapshot) -> None:
        checkpoint.save(self._path, snapshot)
        self._saved_at = time.time()

    def on_refinement_step(self, step: RefinementStep) -> None:
        if time.time() - self._saved_at >= self._interval:
            self.on_decision(step.snapshot)


class _NniEvaluator:
    def __init__(self, strategy: GrowthStrategy, space: ANTSpace, folder: StrategyFolder) -> None:
        self._strategy = strategy
        self._space = space
        self._folder = folder

    def __call__(self, snapshot: Snapshot, proposals: Sequence[Proposal]) -> list[Candidate]:
        """Submit a leaf's candidates together. If NNI's budget ends before they do, so does growth."""
        checkpoint.save(self._folder.tree, snapshot)
        engine = self._strategy.engine
        models = []
        for proposal in proposals:
            if not engine.budget_available():
                break
            self._folder.candidate(proposal).unlink(missing_ok=True)
            models.append(self._model(snapshot, proposal))
            engine.submit_models(models[-1])
        while not all(model.status.completed() for model in models) and self._may_still_run():
            time.sleep(0.2)
        if len(models) == len(proposals) and all(model.status.completed() for model in models):
            return [self._collect(snapshot, proposal) for proposal in proposals]
        if proposals[0].step == 0:
            raise SearchError("NNI's budget ended before the root was trained.")
        log.warning("NNI's budget has ended, so the tree is refined as it stands.")
        return []

    def _model(self, snapshot: Snapshot, proposal: Proposal) -> Any:
        whole = Architecture.of(snapshot.tree.root).grafted(proposal.path, proposal.architecture)
        model = self._strategy.model_space.freeze(self._space._choices.encode(whole))
        arguments = {"folder": str(self._folder.root), "step": proposal.step, "action": proposal.name}
        model.evaluator = nas.evaluator.FunctionalEvaluator(train_candidate, **arguments)
        return model

    def _may_still_run(self) -> bool:
        """Only asked of engines that have a manager: the sequential one returns its models finished."""
        if self._strategy.engine.nodejs_binding.get_status() not in ("DONE", "STOPPED", "ERROR"):
            return True
        time.sleep(1)  # the last trial's end may be on its way
        return False

    def _collect(self, snapshot: Snapshot, proposal: Proposal) -> Candidate:
        path = self._folder.candidate(proposal)
        if not path.exists():
            return Candidate(proposal, failure="its NNI trial ended without a result; see that trial's log")
        candidate = checkpoint.load_candidate(path, proposal, snapshot.tree)
        path.unlink()
        return candidate


@torch_defaults()
def train_candidate(space: ANTSpace, *, folder: str, step: int, action: str) -> None:
    """An NNI trial: load the parent's weights, train the new modules, and leave them for the strategy."""
    if (listed := listed_parameters()) is not None:
        step, action = (listed.evaluator.arguments[name] for name in ("step", "action"))
    files = StrategyFolder(Path(folder))
    problem = files.join(space)
    data = problem.data.to(first_device(space._options.device))
    parent = checkpoint.load(files.tree, data.preprocessing)
    growth = Growth(problem.study.plan(data), data, space._seed, state=(parent.tree, parent.history))
    proposal = next(each for each in growth.propose() if (each.step, each.name) == (step, action))
    candidate = evaluate_candidate(growth, proposal, [LikelihoodReporter()])
    checkpoint.save_candidate(files.candidate(proposal), candidate)
    if not candidate.failure:
        nni.report_final_result(-candidate.nll)
