"""Training a tree that one of NNI's own strategies has drawn."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from ant_nas.api.model import Model
from ant_nas.api.nni.model_space import ANTSpace
from ant_nas.common.files import write_json
from ant_nas.integrations.nni import nni_module
from ant_nas.integrations.nni.parameters import listed_parameters
from ant_nas.predictor.scoring import leaf_shares, score
from ant_nas.predictor.store import Member
from ant_nas.search import identity
from ant_nas.training.budget import Schedule
from ant_nas.training.loop import Fit, Watcher
from ant_nas.training.refinement import refine

nni = nni_module()
Evaluator: Any = nni_module("nni.nas.evaluator").Evaluator


class Reporter(Watcher):
    """NNI's strategies all maximise, so the metric is the log-likelihood: minus the validation NLL."""

    def on_check(self, fit: Fit) -> None:
        nni.report_intermediate_result(-fit.curve[-1][1])


class TreeEvaluator(Evaluator):
    """Trains a model of `ANTSpace` from scratch, for one refinement, and saves it in a folder under `out`.

    Several samples can mean one tree, and a tree that `out` has already is not trained again.
    """

    def __init__(self, *, out: str | os.PathLike[str]) -> None:
        self._out = Path(out).expanduser().resolve()

    def evaluate(self, model: ANTSpace) -> None:
        if (listed := listed_parameters()) is not None:
            model = listed.executable_model()
        folder = self.folder(model)
        if not (folder / "metric.json").exists():
            data, tree, settings = model._data(), model.tree, model._settings
            schedule = Schedule.for_refinement(settings, len(data.train), effort=1)
            refine(tree, data, settings, schedule, model._seed, watcher=Reporter())
            nll = score([tree], data.selection, settings.inference)["nll"]
            Model([Member(tree, leaf_shares(tree, data.selection))], data.preprocessing).save(folder)
            write_json(folder / "metric.json", -nll)
        nni.report_final_result(json.loads((folder / "metric.json").read_bytes()))

    def folder(self, model: Any) -> Path:
        """Where a model is saved, for `ant_nas.load`. It takes what `export_top_models()` gives."""
        space = model if isinstance(model, ANTSpace) else model.executable_model()
        tree = space._layout.decode(space._sample).model_dump(mode="json")
        subject = json.dumps(
            [tree, space._seed, identity.describe(space._problem.study, space._problem.data)]
        )
        return self._out / f"tree-{hashlib.sha256(subject.encode()).hexdigest()[:10]}"

    def _dump(self) -> dict[str, str]:
        return {"out": str(self._out)}

    @staticmethod
    def _load(**options: str) -> "TreeEvaluator":
        return TreeEvaluator(**options)
