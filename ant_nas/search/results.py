"""What a run leaves for its user: `result.json` and `trials.csv`."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from optuna.trial import TrialState
from pydantic import ConfigDict, Field

from ant_nas.common.budget import Budget
from ant_nas.common.files import write_file, write_json
from ant_nas.common.schema import Schema
from ant_nas.common.spreadsheet import to_csv
from ant_nas.config.problem import Problem
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.predictor import store
from ant_nas.predictor.confidence import confidence_intervals
from ant_nas.predictor.metrics import Metric, Scores, agreement, measure, plain_metric
from ant_nas.predictor.predictions import Predictions
from ant_nas.predictor.predictor import Predictor
from ant_nas.predictor.scorers import chosen_metric
from ant_nas.predictor.scoring import measure_both, predictions_of, predictions_of_both, score_both
from ant_nas.search.best import publish_best, save_best
from ant_nas.search.context import baseline_scores, never_predicted, no_better_than_baseline
from ant_nas.search.front import Front, describe_size
from ant_nas.search.run.queue import TrialQueue, results_of
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run
from ant_nas.search.trials_table import trials_table
from ant_nas.search.verdict import Contest

_FORMAT = 1
"""Of `result.json`, which users' programs read. It only ever gains keys."""


class _TestScores(Schema):
    """The run keeps these, so that a model is scored on the same test rows only once."""

    model_config = ConfigDict(allow_inf_nan=True)

    labels: list[str]
    refit_share: float
    rows: str
    scores: dict[str, Scores]
    confidence: dict[str, list[float]] | None = None
    missed: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class _Winner:
    """What `best/` held at one moment. Another host may change it once the lock is released."""

    chosen: list[TrialResult]
    model: Predictor
    refit_share: float
    test: Rows | None

    @cached_property
    def on_test(self) -> dict[str, Predictions]:
        """Its answers in both inference modes, which the scores and the verdict share."""
        assert self.test
        return predictions_of_both(self.model.trees, self.test)


def write_results(run: Run, problem: Problem, budget: Budget) -> dict[str, Any]:
    """Write `result.json` and `trials.csv`. The test split is scored only if this model has not been yet."""
    study = problem.study
    data = problem.data
    test = problem.test
    run.folder.refuse_other_files()
    with run.database.lock():
        entries = TrialQueue(run).entries()
        chosen = publish_best(run, study.settings.ensemble)
        model = Predictor(*store.load(run.folder.best)) if chosen else None
        winner = _Winner(chosen, model, run.outer.get("refit_share", 0.0), test) if model else None
    write_file(run.folder.table, to_csv(trials_table(entries, study.settings)))
    states = Counter(entry.state for entry in entries if entry.kind == "trial")
    metric = chosen_metric(study.settings.metric, data)
    baseline = baseline_scores(problem, metric)
    best, cautions = _judge(run, winner, problem, metric, baseline) if winner else (None, [])
    result = {
        "format": _FORMAT,
        "study": study.name,
        "name": run.name,
        "task": data.preprocessing.targets.task,
        "recipe": study.settings.recipe,
        "inference": study.settings.inference,
        "seconds": None,  # It keeps this place in the file, and is known last.
        "rows": {"train": len(data.train), "validation": data.n_held_out, "test": len(test or ())},
        "trials": {
            "complete": states[TrialState.COMPLETE],
            "pruned": states[TrialState.PRUNED],
            "failed": states[TrialState.FAIL],
        },
        "metric": study.settings.metric,
        "weighted": data.train.weights is not None,
        "best": best,
        "search": _verdict(run, winner, results_of(entries), problem, metric) if winner else None,
        "baseline": baseline,
        "teacher": _describe_teacher(run, model, problem, metric),
        "warnings": cautions,
    }
    result |= Front(run, problem, metric, results_of(entries)).describe()
    result["seconds"] = round(budget.elapsed, 1)
    write_json(run.folder.result, result)
    return result


def _judge(
    run: Run,
    winner: _Winner,
    problem: Problem,
    metric: Metric | None,
    baseline: dict[str, Any],
) -> tuple[dict[str, Any], list[str]]:
    """The `best` and the `warnings` of `result.json`."""
    deployed = problem.study.settings.inference
    model = winner.model
    best = _describe_best(run, winner, problem.data, metric)
    split = "test" if problem.test else "validation"
    if problem.test:
        on_test = _on_test(run, winner, problem, metric)
        best |= {"test": on_test.scores, "confidence": on_test.confidence}
        missed = on_test.missed
    elif model.labels:
        predictions = predictions_of(model.trees, problem.data.selection, deployed)
        missed = never_predicted(predictions, model.labels, split)
    else:
        missed = []
    judged_by = metric or plain_metric(model.task)
    scores = best[split][deployed]
    return best, no_better_than_baseline(
        judged_by, scores, best["confidence"], baseline[split], split
    ) + missed


def _verdict(
    run: Run, winner: _Winner, results: list[TrialResult], problem: Problem, metric: Metric | None
) -> dict[str, Any] | None:
    deployed = problem.study.settings.inference
    rivals = [each for each in results if each.record.cap == winner.chosen[0].record.cap]
    contest = Contest(
        run, problem, metric, rivals, winner.chosen, winner.refit_share, lambda: winner.on_test[deployed]
    )
    return contest.verdict()


def _on_test(run: Run, winner: _Winner, problem: Problem, metric: Metric | None) -> _TestScores:
    model = winner.model
    assert problem.test
    subject = {
        "labels": [each.label for each in winner.chosen],
        "refit_share": winner.refit_share,
        "rows": problem.test.fingerprint(),
    }
    stored = run.outer.get("test_scores", {})
    stored = stored if subject.items() <= stored.items() else {}
    if "confidence" not in stored:
        both = winner.on_test
        deployed = both[problem.study.settings.inference]
        stored = subject | {
            "scores": stored.get("scores") or measure_both(both, metric),
            "confidence": confidence_intervals(deployed, metric, problem.test.splitter()),
            "missed": never_predicted(deployed, model.labels, "test") if model.labels else [],
        }
        run.outer.set("test_scores", stored)
    return _TestScores(**stored)


def _describe_best(run: Run, winner: _Winner, data: Dataset, metric: Metric | None) -> dict[str, Any]:
    chosen = winner.chosen
    model = winner.model
    first = chosen[0]
    labels = [each.label for each in chosen]
    is_refitted = bool(winner.refit_share)
    validation = first.record.validation
    if validation is None or len(chosen) > 1:
        trees = (
            [store.load(run.folder.model(label))[0][0].tree for label in labels]
            if is_refitted
            else model.trees
        )
        validation = score_both(trees, data.selection, metric)
        if len(chosen) > 1 and model.validation != validation:
            _store_validation(run, labels, validation)
    return {
        "trial": first.tree.trial,
        "models": [f"models/{label}" for label in labels],
        "params": run.outer.trials()[first.tree.trial].params,
        "settings": first.record.settings,
        "leaves": sum(each.record.leaves for each in chosen),
        "depth": max(each.record.depth for each in chosen),
        "val_nll": {inference: each["nll"] for inference, each in validation.items()},
        "validation": validation,
        "test": None,
        "confidence": {},
        "thresholds": model.thresholds and {str(label): each for label, each in model.thresholds.items()},
        "refitted": is_refitted,
        **model.costs,
        "precision": model.trees[0].root.precision,
        **describe_size(model.trees, data.preprocessing),
    }


def _store_validation(run: Run, labels: list[str], validation: dict[str, Scores]) -> None:
    """An ensemble's trees come into `best/` with their own scores, which those of the whole replace."""
    with run.database.lock():
        if run.outer.get("best") == labels:
            members, preprocessing = store.load(run.folder.best)
            members = [replace(member, validation=validation) for member in members]
            save_best(run, members, preprocessing, run.outer.get("refit_share", 0.0))


def _describe_teacher(
    run: Run, model: Predictor | None, problem: Problem, metric: Metric | None
) -> dict[str, Any] | None:
    rows = problem.test or problem.teachers_selection
    if problem.teacher is None or rows is None:
        return None
    teachers = problem.teacher.predictions(rows)
    own = predictions_of(model.trees, rows, problem.study.settings.inference) if model else None
    return {
        "validation": run.outer.get("teacher")["validation"],
        "test": measure(teachers, metric) if problem.test else None,
        "agreement": agreement(own, teachers) if own else None,
        "synthetic_rows": len(problem.data.synthetic or ()),
    }
