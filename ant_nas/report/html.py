"""`report.html`: one file that needs no network."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import jinja2
import optuna
from optuna.trial import TrialState

from ant_nas.common.durations import format_duration
from ant_nas.common.errors import InputError, count
from ant_nas.common.files import write_file
from ant_nas.predictor import store
from ant_nas.predictor.trace import node_name
from ant_nas.report import charts
from ant_nas.report.figures import error_text, figure_rows
from ant_nas.report.growth import replay
from ant_nas.report.picture import draw
from ant_nas.report.profile import Profile
from ant_nas.search.ledger import Entry, Ledger, outcomes_of
from ant_nas.search.run import Run
from ant_nas.search.run_folder import read_json

MIN_TRIALS_FOR_IMPORTANCE = 5


def write_report(run: Run) -> Path:
    """Describe the model that `result.json` names. Of an ensemble, the best tree is drawn."""
    folder = run.folder
    result = read_json(folder.result) if folder.result.exists() else {}
    if not result.get("best"):
        raise InputError(
            f"{folder.root} has no results yet. They are written when its search ends or is stopped."
        )
    best, entries = result["best"], Ledger(run).entries()
    label, outcomes = Path(best["models"][0]).name, outcomes_of(entries)
    is_current = run.recall("best", [None])[0] == label  # not if a resumed search has found a better one
    member = store.load(folder.best if is_current else folder.model(label))[0][0]
    history = folder.read_history(label)
    profile = Profile.parse(read_json(folder.profile(label)), f"{folder.profile(label)} is damaged")
    minutes = _minutes_searched(entries)
    scores = {"test": best["test"], "validation": best["validation"]}

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ant_nas.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals.update(
        count=count, duration=format_duration, error_text=error_text, node_name=node_name
    )
    page = environment.get_template("report.html").render(
        result=result,
        best=best,
        headline=best["test"] or best["validation"],
        figures=figure_rows(scores, {measure: best[measure] for measure in ("n_params", "macs")}),
        total_seconds=60 * max(minutes.values()),
        profile=profile,
        picture=draw(member, profile).svg(),
        path_costs=member.tree.root.path_costs(),
        steps=list(replay(history)),
        pruned=[path for refinement in history.refinements for path in refinement.pruned],
        learning_curve=charts.learning_curve(history),
        best_over_time=charts.best_over_time(outcomes, minutes),
        error_against_cost=charts.error_against_cost(outcomes, profile.metric),
        importances=_importances(entries),
        min_trials=MIN_TRIALS_FOR_IMPORTANCE,
    )
    write_file(folder.report, page)
    return folder.report


def _minutes_searched(entries: Sequence[Entry]) -> dict[str, float]:
    """For each finished trial, the time until its end during which any was running. Pauses do not count."""
    finished = {
        entry.label: entry.trial.user_attrs for entry in entries if "seconds" in entry.trial.user_attrs
    }
    minutes, total, last_end = {}, 0.0, -math.inf
    for label, facts in sorted(finished.items(), key=lambda item: item[1]["finished"]):
        total += min(facts["seconds"], facts["finished"] - last_end)
        minutes[label], last_end = total / 60, facts["finished"]
    return minutes


def _importances(entries: Sequence[Entry]) -> dict[str, float]:
    """Among the completed trials of the commonest budget, for the parameters that all of them have."""
    complete = [e.trial for e in entries if e.kind == "trial" and e.trial.state == TrialState.COMPLETE]
    groups = (
        [t for t in complete if t.user_attrs["budget"] == each.user_attrs["budget"]] for each in complete
    )
    trials = max(groups, key=len)
    varied = [
        name
        for name in trials[0].params
        if all(name in t.params for t in trials) and len({t.params[name] for t in trials}) > 1
    ]
    if len(trials) < MIN_TRIALS_FOR_IMPORTANCE or not varied or len({t.values[0] for t in trials}) < 2:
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
