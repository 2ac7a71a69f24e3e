"""What a run leaves for its user: `result.json` and `trials.csv`."""

from collections import Counter
from dataclasses import dataclass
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
from ant_nas.model.tree import Tree
from ant_nas.predictor.predictor import Predictor
from ant_nas.predictor.scoring.breakdown import Breakdown
from ant_nas.predictor.scoring.confidence import confidence_intervals
from ant_nas.predictor.scoring.evaluation import measure_both, predictions_of, predictions_of_both, score_both
from ant_nas.predictor.scoring.metrics import Metric, Scores, agreement, measure, plain_metric, shown_metric
from ant_nas.predictor.scoring.predictions import Predictions
from ant_nas.predictor.scoring.scorers import chosen_metric
from ant_nas.predictor.storing import store
from ant_nas.predictor.storing.serialization import Member, Tested, are_finite
from ant_nas.search.best import publish_best
from ant_nas.search.context import (
    baseline_scores,
    never_predicted,
    no_better_than_baseline,
    too_few_for_intervals,
    unscored_folds,
)
from ant_nas.search.front import Front, describe_size
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.run.queue import TrialQueue, results_of
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run
from ant_nas.search.trials_table import trials_table
from ant_nas.search.validation.fold_queue import FoldQueue
from ant_nas.search.validation.folds import Folds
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
    breakdown: Breakdown | None = None


@dataclass(frozen=True)
class _Winner:
    """What `best/` held at one moment. Another host may change it once the lock is released."""

    chosen: list[TrialResult]
    members: list[Member]
    model: Predictor
    refit_progress: float
    test: Rows | None
    folder: RunFolder

    @property
    def has_seen_all(self) -> bool:
        """If so, no rows are left to score `model`, and every score is of `before_refit`."""
        return any(member.has_seen_all for member in self.members)

    @cached_property
    def before_refit(self) -> list[Tree]:
        if not self.refit_progress and not self.has_seen_all:
            return self.model.trees
        return [store.load(self.folder.model(each.label))[0][0].tree for each in self.chosen]

    @property
    def tested(self) -> list[Tree]:
        return self.before_refit if self.has_seen_all else self.model.trees

    @property
    def tested_share(self) -> float:
        """Return how much of a refit the tested trees have had."""
        return 0.0 if self.has_seen_all else self.refit_progress

    @cached_property
    def on_test(self) -> dict[str, Predictions]:
        """Its answers in both inference modes, which the scores and the verdict share."""
        assert self.test
        return predictions_of_both(self.tested, self.test)


def write_results(run: Run, problem: Problem, budget: Budget) -> dict[str, Any]:
    """Write `result.json` and `trials.csv`. The test split is scored only if this model has not been yet."""
    study = problem.study
    data = problem.data
    test = problem.test
    run.folder.refuse_other_files()
    with run.database.lock():
        entries = TrialQueue(run).entries()
        chosen = publish_best(run, study.settings.ensemble)
        winner = _winner(run, chosen, test) if chosen else None
    write_file(run.folder.table, to_csv(trials_table(entries, study.settings)))
    states = Counter(entry.state for entry in entries if entry.kind == "trial")
    metric = chosen_metric(study.settings.metric, data)
    baseline = baseline_scores(problem, metric)
    best, cautions = _best_and_warnings(run, winner, problem, metric, baseline) if winner else (None, [])
    split = data.preprocessing.split
    folds = _describe_folds(run, problem, metric)
    result = {
        "format": _FORMAT,
        "study": study.name,
        "name": run.name,
        "task": data.preprocessing.targets.task,
        "recipe": study.settings.recipe,
        "inference": study.settings.inference,
        "seconds": None,  # It keeps this place in the file, and is known last.
        "rows": {"train": len(data.train), "validation": data.n_held_out, "test": len(test or ())},
        "split": split and split.model_dump(mode="json", exclude={"warnings"}),
        "trials": {
            "complete": states[TrialState.COMPLETE],
            "pruned": states[TrialState.PRUNED],
            "failed": states[TrialState.FAIL],
        },
        "metric": study.settings.metric,
        "weighted": data.train.weights is not None,
        "best": best,
        "search": _verdict(run, winner, results_of(entries), problem, metric) if winner else None,
        "folds": folds,
        "baseline": baseline,
        "teacher": _describe_teacher(run, winner, problem, metric),
        "warnings": [*cautions, *(split.warnings if split else ()), *unscored_folds(folds)],
    }
    result |= Front(run, problem, metric, results_of(entries)).describe()
    result["seconds"] = round(budget.elapsed, 1)
    write_json(run.folder.result, result)
    return result


def _winner(run: Run, chosen: list[TrialResult], test: Rows | None) -> _Winner:
    members, preprocessing = store.load(run.folder.best)
    share = run.outer.get("refit_share", 0.0)
    return _Winner(chosen, members, Predictor(members, preprocessing), share, test, run.folder)


def _best_and_warnings(
    run: Run,
    winner: _Winner,
    problem: Problem,
    metric: Metric | None,
    baseline: dict[str, Any],
) -> tuple[dict[str, Any], list[str]]:
    """Score the winner, and return the `best` and the `warnings` of `result.json`."""
    deployed = problem.study.settings.inference
    model = winner.model
    best = _describe_best(run, winner, problem.data, metric)
    split = "test" if problem.test else "validation"
    if problem.test:
        on_test = _on_test(run, winner, problem, metric)
        best |= {"test": on_test.scores, "confidence": on_test.confidence}
        missed = on_test.missed
        breakdown = on_test.breakdown
        if are_finite(on_test.scores):
            tested = Tested(
                rows=len(problem.test),
                scores=on_test.scores,
                inference=deployed,
                confidence=best["confidence"],
            )
            _store_scores(run, winner, test=tested)
    else:
        rows = problem.data.selection
        predictions = predictions_of(winner.before_refit, rows, deployed)
        missed = never_predicted(predictions, model.labels, split) if model.labels else []
        breakdown = Breakdown.of(predictions, rows, split)
    best["breakdown"] = breakdown and breakdown.model_dump(exclude={"warnings"})
    judged_by = metric or plain_metric(model.task)
    return best, [
        *no_better_than_baseline(
            judged_by, best[split][deployed], best["confidence"], baseline[split], split
        ),
        *missed,
        *(breakdown.warnings if breakdown else ()),
        *too_few_for_intervals(problem, shown_metric(metric, model.task), best["confidence"]),
    ]


def _verdict(
    run: Run, winner: _Winner, results: list[TrialResult], problem: Problem, metric: Metric | None
) -> dict[str, Any] | None:
    deployed = problem.study.settings.inference
    rivals = [each for each in results if each.record.cap == winner.chosen[0].record.cap]
    contest = Contest(
        run, problem, metric, rivals, winner.chosen, winner.tested_share, lambda: winner.on_test[deployed]
    )
    return contest.verdict()


def _on_test(run: Run, winner: _Winner, problem: Problem, metric: Metric | None) -> _TestScores:
    model = winner.model
    assert problem.test
    subject = {
        "labels": [each.label for each in winner.chosen],
        "refit_share": winner.tested_share,
        "rows": problem.test.fingerprint(),
    }
    stored = run.outer.get("test_scores", {})
    stored = stored if subject.items() <= stored.items() else {}
    if "breakdown" not in stored:
        both = winner.on_test
        deployed = both[problem.study.settings.inference]
        breakdown = Breakdown.of(deployed, problem.test, "test")
        stored = subject | {
            "scores": stored.get("scores") or measure_both(both, metric),
            "confidence": confidence_intervals(deployed, metric, problem.test.splitter()),
            "missed": never_predicted(deployed, model.labels, "test") if model.labels else [],
            "breakdown": breakdown and breakdown.model_dump(),
        }
        run.outer.set("test_scores", stored)
    return _TestScores(**stored)


def _describe_best(run: Run, winner: _Winner, data: Dataset, metric: Metric | None) -> dict[str, Any]:
    chosen = winner.chosen
    model = winner.model
    first = chosen[0]
    labels = [each.label for each in chosen]
    validation = first.record.validation
    if validation is None or len(chosen) > 1:
        validation = score_both(winner.before_refit, data.selection, metric)
        # An ensemble's trees came into `best/` with their own scores.
        if len(chosen) > 1 and are_finite(validation):
            _store_scores(run, winner, validation=validation)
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
        "refitted": bool(winner.refit_progress),
        "scored_before_refit": winner.has_seen_all,
        **model.costs,
        "precision": model.trees[0].root.precision,
        **describe_size(model.trees, data.preprocessing),
    }


def _store_scores(run: Run, winner: _Winner, **scores: Any) -> None:
    """Write scores into `best/`, so that they go wherever the model goes."""
    if all(getattr(member, name) == value for member in winner.members for name, value in scores.items()):
        return
    with run.database.lock():
        now = run.outer.get("best"), run.outer.get("refit_share", 0.0), store.has_seen_all(run.folder.best)
        if now == ([each.label for each in winner.chosen], winner.refit_progress, winner.has_seen_all):
            store.amend(run.folder.best, **scores)


def _describe_folds(run: Run, problem: Problem, metric: Metric | None) -> dict[str, Any] | None:
    settings = problem.study.settings
    if (queue := FoldQueue.of(run, settings)) is None:
        return None
    shown = shown_metric(metric, problem.data.preprocessing.targets.task)
    return Folds.of(problem.data, settings).describe(queue, shown)


def _describe_teacher(
    run: Run, winner: _Winner | None, problem: Problem, metric: Metric | None
) -> dict[str, Any] | None:
    rows = problem.test or problem.teachers_selection
    if problem.teacher is None or rows is None:
        return None
    teachers = problem.teacher.predictions(rows)
    own = predictions_of(winner.tested, rows, problem.study.settings.inference) if winner else None
    return {
        "validation": run.outer.get("teacher")["validation"],
        "test": measure(teachers, metric) if problem.test else None,
        "agreement": agreement(own, teachers) if own else None,
        "synthetic_rows": len(problem.data.synthetic or ()),
    }
