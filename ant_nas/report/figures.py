"""A model's errors and costs, in words and rounded for reading."""

from collections.abc import Mapping
from typing import Any

from ant_nas.common.errors import count
from ant_nas.model.costs import MEASURES
from ant_nas.predictor.scoring.metrics import METRICS

Figures = Mapping[str, Mapping[str, float]]

PERCENTAGES = ("error", "balanced_error")
_IN_OWN_UNITS = ("mse", "rmse", "mae")


def verdict(result: Mapping[str, Any]) -> list[str]:
    """How good the model of a `result.json` is, against what, and at what cost. `warnings` are not here."""
    best = result["best"]
    if not best:
        return []
    inference = result["inference"]
    split = "test" if best["test"] else "validation"
    scores = best[split][inference]
    metric = headline_metric(result)
    rows = f"the {result['rows']['test']:,} test rows" if best["test"] else "the validation rows"
    rows += ", by their weights" if result.get("weighted") else ""
    own = f"On {rows}, the model has {error_text(metric, scores[metric])}"
    if best.get("scored_before_refit"):
        own = f"On {rows}, and before its refit, the model had {error_text(metric, scores[metric])}"
    if ends := (best.get("confidence") or {}).get(metric):
        own += f" (95% confidence: {metric_value(metric, ends[0])} to {metric_value(metric, ends[1])})"
    sentences = [own + "."]
    trivial = "the same class" if result["task"] == "classification" else "the mean"
    for key, subject in (("baseline", f"Always answering {trivial}"), ("teacher", "The teacher")):
        rival = (result.get(key) or {}).get(split) or {}
        if metric in rival:
            sentences.append(f"{subject} has {error_text(metric, rival[metric])}.")
    cost = f"A prediction takes {best['macs'][inference]:,.0f} multiply-accumulates"
    if terms := best.get("terms"):
        sentences.append(f"A prediction has at most {count(terms['max_path'], 'term')} to read.")
    return [*sentences, cost + (" on average." if inference == "single" and best["leaves"] > 1 else ".")]


def search_sentences(result: Mapping[str, Any]) -> list[str]:
    """Say how the winner compares with the first trial. A run of an earlier release has nothing to say."""
    search = result.get("search")
    if not search:
        return []
    if search["outcome"] == "same":
        return [f"The winner is the first trial's model, from trial {search['first_trial']}, unchanged."]
    metric = search["metric"]
    degree = {"better": "better than", "worse": "worse than", "unclear": "not clearly different from"}
    difference = f"a difference of {_signed(metric, search['difference'])}"
    if ends := search["confidence"]:
        doubt = f"95% confidence: {_signed(metric, ends[0])} to {_signed(metric, ends[1])}"
    else:
        doubt = "the rows, or their groups or periods, are too few for an interval"
    sentences = [
        f"On the {search['split']} rows, the winner is {degree[search['outcome']]} the first trial: "
        f"{error_text(metric, search['winner'])} against {metric_value(metric, search['first'])}, "
        f"{difference} ({doubt})."
    ]
    extras = {"refined": "a longer refinement", "refitted": "a refit on the validation rows"}
    had = " and ".join(words for key, words in extras.items() if search[key])
    if search["same_tree"]:
        sentences.append(f"It is that trial's own tree after {had}.")
    elif had:
        sentences.append(f"It also had {had}, which the first trial did not.")
    if result.get("frontier"):
        sentences.append("Both are under the same cap.")
    if search["split"] == "validation":
        sentences.append("Those rows chose the winner, so they flatter it.")
    return sentences


def _signed(metric: str, difference: float) -> str:
    return ("+" if difference > 0 else "") + metric_value(metric, difference)


def headline_metric(result: Mapping[str, Any]) -> str:
    """The one that the user named or, failing that, the plainest that the best model's scores have."""
    best = result["best"]
    scores = (best["test"] or best["validation"])[result["inference"]]
    return next(name for name in (result.get("metric") or "", "error", "rmse", "mse") if name in scores)


def metric_noun(metric: str) -> str:
    """Such as "ROC AUC". A user's scorer goes by its own name."""
    return METRICS[metric].noun if metric in METRICS else metric


def metric_value(metric: str, value: float) -> str:
    if metric in PERCENTAGES:
        return f"{value:.2%}"
    if metric in _IN_OWN_UNITS:
        return f"{value:,.0f}" if 1_000 <= abs(value) < 1e9 else f"{value:.4g}"
    return f"{value:.4f}"


def figure_rows(scores: Mapping[str, Figures | None], costs: Figures) -> list[tuple[str, str, str]]:
    """A name, the single-path figure and the multi-path one. `scores` has both modes' for each split."""
    rows = [
        (
            f"{split} {metric_noun(key)}".strip(),
            metric_value(key, modes["single"][key]),
            metric_value(key, modes["multi"][key]),
        )
        for split, modes in scores.items()
        if modes
        for key in sorted(modes["single"], key=lambda key: key == "nll")
        if key in modes["multi"]
    ]
    for key in costs:
        rows.append((MEASURES[key].noun, f"{costs[key]['single']:,.0f}", f"{costs[key]['multi']:,.0f}"))
        if costs[key]["max_path"] != round(costs[key]["single"]):
            rows.append(("  on the costliest path", f"{costs[key]['max_path']:,.0f}", ""))
    return rows


def short_number(value: float) -> str:
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e9 else f"{value:.3g}"


def error_text(metric: str, value: float) -> str:
    """Such as "error 1.20%" or "MSE 3.141"."""
    return f"{metric_noun(metric)} {metric_value(metric, value)}"


def teacher_sentence(teacher: Mapping[str, Any] | None, metric: str) -> str:
    """From the `teacher` of `result.json`. Empty without one."""
    if not teacher:
        return ""
    scores = (
        f"{split} {error_text(metric, teacher[split][metric])}"
        for split in ("test", "validation")
        if metric in (teacher[split] or ())
    )
    text = (
        f"The teacher has {' and '.join(scores)}. It labelled {teacher['synthetic_rows']:,} synthetic rows."
    )
    if (agreement := teacher.get("agreement")) is None:
        return text
    rows = "test rows" if teacher["test"] else "validation rows"
    if "error" in teacher["validation"]:
        return f"{text} The model gives its answer for {agreement:.1%} of the {rows}."
    return f"{text} Against its answers for the {rows}, the model has an R² of {agreement:.3f}."


def thresholds_sentence(thresholds: Mapping[str, float]) -> str:
    """From `best.thresholds` of a `result.json`."""
    if len(thresholds) > 2:
        return "Each class has a threshold, tuned on the validation rows. result.json lists them."
    label = min(thresholds, key=thresholds.__getitem__)
    return f"It answers {label!r} above a probability of {thresholds[label]:.3g}, as tuned for the metric."


def size_sentence(best: Mapping[str, Any]) -> str:
    """From `best` of a `result.json`."""
    memory = f"{best['bytes']:,} bytes of constants and {best['working_bytes']:,} bytes of working memory"
    sentence = f"As C in {best['precision']}, it has {memory}."
    if instructions := best.get("instructions"):  # Results of earlier releases have none.
        return f"{sentence} A prediction takes up to about {instructions:,} instructions on a Cortex-M4."
    return sentence
