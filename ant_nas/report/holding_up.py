"""How the rows were split, and how the model holds up by group, period and fold, in words."""

from collections.abc import Mapping
from typing import Any

from ant_nas.common.errors import count, listing
from ant_nas.data.examples import GIVEN_GROUPS
from ant_nas.report.figures import error_text, metric_value

Result = Mapping[str, Any]
"""A `result.json` of any release."""


def split_sentences(result: Result) -> list[str]:
    if not (split := result.get("split")):
        return []
    group = "the given groups" if split["group"] == GIVEN_GROUPS else repr(split["group"])
    how = {
        "random": "at random",
        "group": f"by {group}, with each group in one split",
        "blocks": "in stretches, so that windows which share samples are in one split",
        "time": f"by {split['time']!r}, with the latest held out",
        "group and time": f"by {group}, with the groups that begin latest in {split['time']!r} held out",
    }
    sentences = [f"The rows were split {how[split['method']]}."] if len(split["given"]) < 2 else []
    if split["given"]:
        sentences.append(f"The {' and '.join(split['given'])} rows came apart from the others.")
    if split["time"] and result["rows"]["test"] and not result["best"]["scored_before_refit"]:
        sentences.append("The model has not trained on the newest rows, which --refit would add.")
    if left_out := [f"{name!r} ({reason})" for name, reason in split["left_out"].items()]:
        sentences.append(f"Left out of the features: {listing(left_out)}.")
    return sentences


def fold_sentences(result: Result) -> list[str]:
    folds = result.get("folds")
    if not folds or folds["mean"] is None:
        return []
    metric = folds["metric"]
    values = [fold["scores"][metric] for fold in folds["each"]]
    kind = {"random": "", "group": "grouped "}.get(folds["method"], "rolling ")
    doubt = "too few or too alike for an interval"
    if ends := folds["confidence"]:
        doubt = f"95% confidence: {metric_value(metric, ends[0])} to {metric_value(metric, ends[1])}"
    sentences = [
        f"Grown again on {count(len(values), f'{kind}fold')}, its configuration has a mean "
        f"{error_text(metric, folds['mean'])} ({doubt}). The folds range from "
        f"{metric_value(metric, min(values))} to {metric_value(metric, max(values))}."
    ]
    if result["teacher"] and not all(fold["taught"] for fold in folds["each"]):
        sentences.append("Folds without a teacher of their own may do worse than the model.")
    return sentences


def time_text(time: str | float) -> str:
    return time.replace("T", " ") if isinstance(time, str) else f"{time:.12g}"
