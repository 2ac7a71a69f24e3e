"""The models that trade accuracy against cost: `pareto` and `frontier` of `result.json`."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.units import for_networks, seen_by
from ant_nas.export.size import Size
from ant_nas.model.costs import MEASURES
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.predictor.scoring.metrics import Metric, shown_metric
from ant_nas.predictor.storing import store
from ant_nas.search.linear import fit_linear
from ant_nas.search.policy.selection import frontier_points, pareto_front
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run

log = logging.getLogger(__name__)


def describe_size(trees: Sequence[Tree], preprocessing: Preprocessing) -> dict[str, int | None]:
    try:
        size = Size.of(trees, preprocessing)
    except InputError:  # a user's module that C cannot hold
        return {"bytes": None, "working_bytes": None, "instructions": None}
    return {"bytes": size.constants, "working_bytes": size.working, "instructions": size.instructions}


@dataclass(frozen=True)
class Front:
    """A run's finished trees, seen as a choice between accuracy and cost."""

    run: Run
    problem: Problem
    metric: Metric | None
    """The user's, if there is one."""
    results: Sequence[TrialResult]

    def describe(self) -> dict[str, Any]:
        """Return the keys that this kind of search adds to `result.json`."""
        settings = self.problem.study.settings
        if settings.second_objective:
            # Such a front may have dozens of models, and no time is set aside for testing them.
            points = [self._point(each, test=None) for each in pareto_front(self.results)]
            return {"pareto": list(filter(None, points))}
        if not settings.frontier:
            return {}
        points = [self._point(each, self.problem.test) for each in frontier_points(self.results)]
        frontier = {
            "measure": settings.frontier,
            "caps": self.run.outer.get("caps", []),
            "linear": self._once("linear", self.problem.test, 0, self._linear) if self.results else None,
        }
        return {"pareto": list(filter(None, points)), "frontier": frontier}

    def _point(self, result: TrialResult, test: Rows | None) -> dict[str, Any] | None:
        path, refit_progress = self._saved_at(result)
        record = result.record
        metric = self._shown
        scored, scored_share = self.run.folder.root / path, refit_progress
        if refit_progress and store.has_seen_all(scored):
            scored, scored_share = self.run.folder.model(result.label), 0.0

        def measure() -> dict[str, Any]:
            (member,), preprocessing = store.load(scored)
            return {
                "test_metric": self._score(member.tree, test),
                **describe_size([member.tree], preprocessing),
            }

        try:
            measured = self._once(result.label, test, scored_share, measure)
        except InputError as error:
            log.warning(f"{error} Leaving {result.label} out of the front.")
            return None
        validation = (record.validation or {}).get(self.problem.study.settings.inference, {})
        return {
            "trial": result.tree.trial,
            "model": path,
            "cap": record.cap,
            "refitted": bool(refit_progress),
            "val_nll": result.nll,
            "metric": metric.name,
            "val_metric": validation.get(metric.name),
            **{name: cost for name in MEASURES if (cost := record.path_cost(name)) is not None},
            **measured,
        }

    def _saved_at(self, result: TrialResult) -> tuple[str, float]:
        """Return the folder of a point's model within the run, and how much of a refit that has had."""
        outer = self.run.outer
        if self.problem.study.settings.frontier and outer.get("best") == [result.label]:
            path, share = "best", outer.get("refit_share", 0.0)
        else:
            path, share = refitted_path(result), outer.get("refitted_points", {}).get(result.label, 0.0)
        return (path, share) if share else (f"models/{result.label}", 0.0)

    def _linear(self) -> dict[str, Any] | None:
        data = for_networks(self.problem.data)
        test = self.problem.test and seen_by(data.preprocessing, self.problem.test)
        tree = fit_linear(data, self.metric)
        if tree is None:
            return None
        tree.root.set_precision(self.problem.study.settings.precision)
        return {
            "val_metric": self._score(tree, data.selection),
            "test_metric": self._score(tree, test),
            "terms": math.prod(tree.in_shape),
            **{name: costs["max_path"] for name, costs in tree.costs([1.0]).items()},
            **describe_size([tree], data.preprocessing),
        }

    @property
    def _shown(self) -> Metric:
        return shown_metric(self.metric, self.problem.data.preprocessing.targets.task)

    def _score(self, tree: Tree, rows: Rows | None) -> float | None:
        if not rows:
            return None
        value = self._shown(predictions_of([tree], rows, self.problem.study.settings.inference))
        return value if math.isfinite(value) else None

    def _once(self, name: str, test: Rows | None, refit_progress: float, measure: Callable[[], Any]) -> Any:
        subject = {"refit_share": refit_progress, "rows": test.fingerprint() if test else None}
        return self.run.outer.remembered(f"{'tested' if test else 'measured'}:{name}", subject, measure)


def refitted_path(result: TrialResult) -> str:
    return f"models/{result.label}-refitted"
