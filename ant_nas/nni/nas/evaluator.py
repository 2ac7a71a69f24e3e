"""Training a tree that one of NNI's own strategies has drawn."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ant_nas.api.model import Model
from ant_nas.common.files import write_json
from ant_nas.config.identity import Identity
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.candidates import Proposal
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.history import History
from ant_nas.model.torch_state import torch_defaults
from ant_nas.nni.imports import nni_module
from ant_nas.nni.manager import listed_parameters
from ant_nas.nni.nas.model_space import ANTSpace
from ant_nas.training.loop import TrainingState

nni = nni_module()
Evaluator: Any = nni_module("nni.nas.evaluator").Evaluator


class TreeEvaluator(Evaluator):
    """Trains a model of `ANTSpace` from scratch, for one refinement, and saves it in a folder under `out`.

    Several samples can mean one tree, and a tree that `out` has already is not trained again.

    Args:
        out: The folder for the models.

    Example:
        >>> evaluator = ant_nas.nni.TreeEvaluator(out="runs/trees")
    """

    def __init__(self, *, out: str | os.PathLike[str]) -> None:
        self._out = Path(out).expanduser().resolve()

    @torch_defaults()
    def evaluate(self, model: ANTSpace) -> None:
        if (listed := listed_parameters()) is not None:
            model = listed.executable_model()
        folder = self.folder(model)
        if not (folder / "metric.json").exists():
            start = Snapshot(model.tree, History(queue=()))  # nothing is left to grow
            fitted = fit_tree(
                model._plan, model._data(), model._seed, start=start, callbacks=[LikelihoodReporter()]
            )
            Model([fitted.member], model._problem.data.preprocessing).save(folder)
            write_json(folder / "metric.json", -fitted.objective)
        nni.report_final_result(json.loads((folder / "metric.json").read_bytes()))

    def folder(self, model: Any) -> Path:
        """Say where a model is saved.

        Args:
            model: One of those that the experiment's `export_top_models()` gives.

        Returns:
            The folder, for `ant_nas.load`.
        """
        space = model if isinstance(model, ANTSpace) else model.executable_model()
        tree = space._choices.decode(space._sample).model_dump(mode="json")
        identity = Identity.of(space._problem.study, space._problem.data)
        subject = json.dumps([tree, space._seed, identity.given, identity.data, identity.origin])
        return self._out / f"tree-{hashlib.sha256(subject.encode()).hexdigest()[:10]}"

    def _dump(self) -> dict[str, str]:
        return {"out": str(self._out)}

    @staticmethod
    def _load(**options: str) -> "TreeEvaluator":
        return TreeEvaluator(**options)


class LikelihoodReporter(Callback):
    """NNI's strategies all maximise, so the metric is the log-likelihood: minus the validation NLL."""

    def on_candidate_step(self, proposal: Proposal, state: TrainingState) -> None:
        self._report(state)

    def on_refinement_step(self, step: RefinementStep) -> None:
        self._report(step.state)

    def _report(self, state: TrainingState) -> None:
        if state.fresh_nll is not None:
            nni_module().report_intermediate_result(-state.fresh_nll)
