"""Growth as an NNI strategy: the second driver of the growth machine."""

import logging
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ant_nas.api.model import Model
from ant_nas.api.nni.evaluator import Reporter
from ant_nas.api.nni.model_space import ANTSpace
from ant_nas.common.errors import InputError, SearchError, listing
from ant_nas.common.files import write_json
from ant_nas.integrations.nni import nni_module
from ant_nas.integrations.nni.parameters import listed_parameters
from ant_nas.model.architecture import Architecture
from ant_nas.predictor.scoring import leaf_shares
from ant_nas.predictor.store import Member
from ant_nas.search import identity
from ant_nas.search.run_folder import FORMAT, read_json
from ant_nas.training import checkpoint
from ant_nas.training.candidates import Candidate, Proposal
from ant_nas.training.checkpoint import Snapshot
from ant_nas.training.growth import Growth
from ant_nas.training.loop import Fit
from ant_nas.training.pipeline import Driver, Trainer, grow_and_refine

log = logging.getLogger(__name__)
nni, nas = nni_module(), nni_module("nni.nas")
Strategy: Any = nni_module("nni.nas.strategy.base").Strategy

_TREE = "tree.safetensors"


class GrowthStrategy(Strategy):
    """Grows one tree in an `ANTSpace`, each candidate as an NNI trial, then refines it and saves `out`/best.

    All its state is in the folder `out`, which the trials must see too: a new experiment given the same
    folder goes on from the last decision. It needs no evaluator.
    """

    def __init__(self, *, out: str | os.PathLike[str]) -> None:
        super().__init__()
        self._out = Path(out).expanduser().resolve()

    def state_dict(self) -> dict[str, Any]:
        return {"out": str(self._out)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._out = Path(state_dict["out"])

    def _run(self) -> None:
        defaults = self.model_space.default()
        space = defaults.executable_model()
        if not isinstance(space, ANTSpace):
            raise InputError(f"GrowthStrategy needs an ANTSpace, not {type(space).__name__}.")
        self._claim_folder(space)
        data, path = space._data(), self._out / _TREE
        grown = checkpoint.load(path, data.preprocessing) if path.exists() else None
        if grown is None or not grown.history.refinements:
            driver = _NniDriver(self, space, self._out)
            grown = grow_and_refine(space._settings, data, space._seed, start=grown, driver=driver)
            checkpoint.save(path, grown)
        tree = grown.tree.to(data.train.device)
        Model([Member(tree, leaf_shares(tree, data.selection))], data.preprocessing).save(self._out / "best")

    def _claim_folder(self, space: ANTSpace) -> None:
        path, wanted = self._out / "growth.json", identity.describe(space._problem.study, space._problem.data)
        wanted["settings"]["seed"] = space._problem.study.settings.seed
        if not path.exists():
            if (self._out / "best").exists():
                raise InputError(f"{self._out} holds the model of another run. Give another `out`.")
            write_json(path, {"format": FORMAT, **wanted})
        elif changed := identity.differences(read_json(path), wanted):
            raise InputError(
                f"{self._out} cannot be resumed, because these differ: {listing(changed)}. "
                "Give another `out`."
            )


class _NniDriver(Driver):
    def __init__(self, strategy: GrowthStrategy, space: ANTSpace, out: Path) -> None:
        self._strategy, self._space, self._out, self._saved_at = strategy, space, out, 0.0

    def evaluate(self, snapshot: Snapshot, proposals: Sequence[Proposal], _: Trainer) -> list[Candidate]:
        """Submit a leaf's candidates together. If NNI's budget ends before they do, so does growth."""
        self.on_decision(snapshot)
        engine, models = self._strategy.engine, []
        for proposal in proposals:
            if not engine.budget_available():
                break
            _file(self._out, proposal).unlink(missing_ok=True)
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

    def on_decision(self, snapshot: Snapshot) -> None:
        checkpoint.save(self._out / _TREE, snapshot)
        self._saved_at = time.time()

    def on_refinement_step(self, snapshot: Snapshot, fit: Fit) -> None:
        if time.time() - self._saved_at >= self._space._settings.experimental.checkpoint_seconds:
            self.on_decision(snapshot)

    def _model(self, snapshot: Snapshot, proposal: Proposal) -> Any:
        whole = Architecture.of(snapshot.tree.root).grafted(proposal.path, proposal.architecture)
        model = self._strategy.model_space.freeze(self._space._layout.encode(whole))
        arguments = {"folder": str(self._out), "step": proposal.step, "action": proposal.action}
        model.evaluator = nas.evaluator.FunctionalEvaluator(train_candidate, **arguments)
        return model

    def _may_still_run(self) -> bool:
        """Only asked of engines that have a manager: the sequential one returns its models finished."""
        if self._strategy.engine.nodejs_binding.get_status() not in ("DONE", "STOPPED", "ERROR"):
            return True
        time.sleep(1)  # the last trial's end may be on its way
        return False

    def _collect(self, snapshot: Snapshot, proposal: Proposal) -> Candidate:
        path = _file(self._out, proposal)
        if not path.exists():
            return Candidate(proposal, failure="its NNI trial ended without a result; see that trial's log")
        candidate = checkpoint.load_candidate(path, proposal, snapshot.tree)
        path.unlink()
        return candidate


def train_candidate(space: ANTSpace, *, folder: str, step: int, action: str) -> None:
    """An NNI trial: load the parent's weights, train the new modules, and leave them for the strategy."""
    if (listed := listed_parameters()) is not None:
        step, action = (listed.evaluator.arguments[name] for name in ("step", "action"))
    data = space._data()
    parent = checkpoint.load(Path(folder, _TREE), data.preprocessing)
    growth = Growth(space._settings, data, space._seed, state=(parent.tree, parent.history))
    proposal = next(p for p in growth.propose() if (p.step, p.action) == (step, action))
    candidate = growth.evaluate(proposal, Reporter())
    checkpoint.save_candidate(_file(Path(folder), proposal), candidate)
    if not candidate.failure:
        nni.report_final_result(-candidate.nll)


def _file(out: Path, proposal: Proposal) -> Path:
    return out / f"candidate-{proposal.step}-{proposal.action}.safetensors"
