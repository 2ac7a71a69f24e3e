"""`report.html`: one file that needs no network."""

import logging
import math
import statistics
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import optuna
from optuna.trial import TrialState

from ant_nas.common.durations import format_duration
from ant_nas.common.errors import InputError, count
from ant_nas.common.files import write_file
from ant_nas.data.dataset import Dataset
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.targets import Classes
from ant_nas.data.weights import Weighting
from ant_nas.model.costs import MEASURES
from ant_nas.model.readable import is_readable
from ant_nas.predictor.explaining.rules import exact_rules
from ant_nas.predictor.explaining.trace import node_name
from ant_nas.predictor.scoring.evaluation import thresholds_of
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.predictor.storing import store
from ant_nas.predictor.storing.serialization import Member
from ant_nas.report import charts, figures, holding_up
from ant_nas.report.comparison import Comparison
from ant_nas.report.files import read_effects, read_profile, refuse_other_report, report_path, write_effects
from ant_nas.report.frontier import Frontier
from ant_nas.report.tree.folding import FoldedTree
from ant_nas.report.tree.growth import replay
from ant_nas.report.tree.listing import listing
from ant_nas.report.tree.outline import Outline
from ant_nas.report.tree.picture import draw
from ant_nas.report.tree.text import node_error
from ant_nas.search.run.folder import read_json
from ant_nas.search.run.queue import QueuedTrial, TrialQueue, outer_trials, results_of
from ant_nas.search.run.run import Run
from ant_nas.training.failures import describe_failure

log = logging.getLogger(__name__)

MIN_TRIALS_FOR_IMPORTANCE = 30
"""The ranking goes by the best three tenths of the trials, and under ten of those agree by chance."""
_MIN_LEAVES_FOR_OUTLINE = 9


def try_to_write_report(run: Run, data: Dataset | None = None) -> None:
    """For the end of a search, whose model and results must not be lost to a failure to draw."""
    try:
        if data:
            write_effects(run, data)
        write_report(run)
    except Exception as error:
        log.debug("The report failed", exc_info=True)
        log.warning(f"The results are saved, but the report could not be written: {describe_failure(error)}")


def write_report(run: Run) -> Path:
    """Describe the model that `result.json` names. Of an ensemble, the best tree is drawn."""
    folder = run.folder
    refuse_other_report(folder)
    result = read_json(folder.result) if folder.result.exists() else {}
    if not result.get("best"):
        raise InputError(
            f"{folder.root} has no results yet. They are written when its search ends or is stopped."
        )
    best = result["best"]
    entries = TrialQueue(run).entries()
    label = Path(best["models"][0]).name
    completed = results_of(entries)
    cap = next((each.record.cap for each in completed if each.label == label), None)
    rivals = [each for each in entries if each.record.cap == cap]  # Trees compare only under one cap.
    is_current = run.outer.get("best", [None])[0] == label  # not if a resumed search has found a better one
    (member, *_), preprocessing = store.load(folder.best if is_current else folder.model(label))
    history = folder.read_history(label)
    profile = read_profile(folder, label)
    metric = member.tree.likelihood.metric
    minutes = _minutes_searched(entries)
    noise = (result.get("search") or {}).get("noise")
    scores = {"test": best["test"], "validation": best["validation"]}

    page = _template().render(
        result=result,
        best=best,
        verdict=figures.verdict(result),
        search_verdict=figures.search_sentences(result),
        split_sentences=holding_up.split_sentences(result),
        fold_sentences=holding_up.fold_sentences(result),
        breakdown=best.get("breakdown"),
        frontier=Frontier.of(result),
        cap=cap,
        positive=_positive_class(member, preprocessing),
        is_tuned=thresholds_of([member.tree]) is not None,
        is_weighted=preprocessing.weighting != Weighting(),
        comparison=Comparison.of(result),
        figures=figures.figure_rows(
            scores, {measure: best[measure] for measure in MEASURES if measure in best}
        ),
        size=figures.size_sentence(best) if best.get("bytes") else None,
        teacher=figures.teacher_sentence(result.get("teacher"), metric),
        total_seconds=60 * max(minutes.values()),
        profile=profile,
        picture=draw(member, preprocessing, profile).svg(),
        rules=listing(member, preprocessing) if is_readable(member.tree.root) else None,
        n_terms=max(cost["terms"] for cost in member.tree.root.path_costs().values()),
        effects=read_effects(folder, label),
        ends=FoldedTree.of(member.tree).ends,
        outline=Outline.of(member, profile) if len(member.shares) >= _MIN_LEAVES_FOR_OUTLINE else None,
        actions={attempt.action for decision in history.decisions for attempt in decision.attempts},
        exit_rule=next(
            (rule for rule in exact_rules(member.tree, preprocessing).values() if rule.is_exit), None
        ),
        max_mean_macs=run.outer.get("run")["settings"].get("max_mean_macs"),
        is_inherited=history.origin is not None,
        steps=list(replay(history)),
        pruned=[path for refinement in history.refinements for path in refinement.pruned],
        learning_curve=charts.learning_curve(history),
        values_over_time=charts.values_over_time(
            results_of(rivals), minutes, result.get("metric") or "nll", noise
        ),
        noise=noise,
        error_against_cost=charts.error_against_cost(completed, metric),
        importances=_importances(rivals, noise or 0),
        min_trials=MIN_TRIALS_FOR_IMPORTANCE,
    )
    write_file(report_path(folder), page)
    return report_path(folder)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ant_nas.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["whole"] = "{:,.0f}".format
    environment.globals.update(
        charts=charts,
        count=count,
        duration=format_duration,
        error_text=figures.error_text,
        metric_noun=figures.metric_noun,
        metric_value=figures.metric_value,
        metrics=METRICS,
        node_error=node_error,
        node_name=node_name,
        short_number=figures.short_number,
        time_text=holding_up.time_text,
    )
    return environment.get_template("report.html")


def _positive_class(member: Member, preprocessing: Preprocessing) -> dict[str, Any] | None:
    """Of two classes, the one that is looked for: its label, and its threshold if one was tuned."""
    targets = preprocessing.targets
    if not isinstance(targets, Classes) or len(targets.labels) != 2:
        return None
    thresholds = thresholds_of([member.tree])
    return {
        "label": targets.labels[targets.positive],
        "threshold": thresholds and thresholds[targets.positive],
    }


def _minutes_searched(entries: Sequence[QueuedTrial]) -> dict[str, float]:
    """For each finished trial, the time until its end during which any was running. Pauses do not count."""
    spans = sorted(
        (entry.record.finished, entry.record.seconds, entry.label)
        for entry in entries
        if entry.record.finished is not None and entry.record.seconds is not None
    )
    minutes = {}
    total = 0.0
    last_end = -math.inf
    for end, seconds, label in spans:
        total += min(seconds, end - last_end)
        minutes[label] = total / 60
        last_end = end
    return minutes


def _importances(entries: Sequence[QueuedTrial], noise: float) -> dict[str, float]:
    """Rank the parameters that all the completed trials of the commonest budget have.

    There is nothing to rank by if the trials are few, or if their values differ by no more than `noise`.
    """
    complete = [entry for entry in outer_trials(entries) if entry.state == TrialState.COMPLETE]
    budget = statistics.mode(entry.record.budget for entry in complete)
    trials = [entry.trial for entry in complete if entry.record.budget == budget]
    varied = [
        name
        for name in trials[0].params
        if all(name in t.params for t in trials) and len({t.params[name] for t in trials}) > 1
    ]
    values = [trial.values[0] for trial in trials]
    if len(trials) < MIN_TRIALS_FOR_IMPORTANCE or not varied or max(values) - min(values) <= noise:
        return {}
    study = optuna.create_study(
        directions=["minimize"] * len(trials[0].values), sampler=optuna.samplers.RandomSampler()
    )
    study.add_trials(trials)
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(
            study, evaluator=evaluator, params=varied, target=lambda t: t.values[0]
        )
