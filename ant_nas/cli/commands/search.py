"""`ant-nas search`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Callable

from ant_nas.api.options import SearchOptions
from ant_nas.api.searching import SearchResult, search
from ant_nas.cli.display import display
from ant_nas.cli.tables import aligned, figures_table
from ant_nas.common.durations import format_duration
from ant_nas.common.errors import count, hide_passwords
from ant_nas.report.figures import (
    headline_metric,
    search_sentences,
    size_sentence,
    teacher_sentence,
    thresholds_sentence,
    verdict,
)
from ant_nas.report.frontier import Frontier
from ant_nas.report.holding_up import fold_sentences, split_sentences


def run(arguments: Namespace) -> None:
    run_with(search, arguments)


def run_with(searcher: Callable[..., SearchResult], arguments: Namespace) -> None:
    try:
        with display() as show:
            result = searcher(SearchOptions.among(vars(arguments)), arguments.budget, show)
    except (KeyboardInterrupt, OSError) as error:
        command = shlex.join(["ant-nas", *map(hide_passwords, arguments.argv)])
        error.add_note(f"Any finished trees are kept, the best in the run's best/. To resume:\n  {command}")
        raise
    print(_summary(result, arguments.plugin))


def _summary(result: SearchResult, plugins: list[str]) -> str:
    summary = result.summary
    best = result.summary["best"]
    trials = ", ".join(f"{n} {state}" for state, n in summary["trials"].items() if n)
    n_trees = len(best["models"])
    subject = f"an ensemble of {n_trees} trees" if n_trees > 1 else f"the tree of trial {best['trial']}"
    lines = [
        f"\nSearched for {format_duration(summary['seconds'])}. Trials: {trials}.",
        *verdict(summary),
        *split_sentences(summary),
        *fold_sentences(summary),
        *search_sentences(summary),
        *(f"Warning: {sentence}" for sentence in summary["warnings"]),
        f"\nThe best model is {subject}, with {count(best['leaves'], 'leaf', 'leaves')}:\n",
        f"{result.model!r}\n",
        figures_table({"test": best["test"], "validation": best["validation"]}, result.model.costs),
    ]
    if best["bytes"]:
        lines.append("\n" + size_sentence(best))
    if best["thresholds"]:
        lines.append("\n" + thresholds_sentence(best["thresholds"]))
    if best["scored_before_refit"]:
        lines.append(
            "\nAfter it was scored, the model was trained on all the rows. These scores are from before."
        )
    elif best["refitted"]:
        lines.append("\nAfter it was chosen and validated, the model was trained on the validation rows too.")
    if summary["teacher"]:
        lines.append("\n" + teacher_sentence(summary["teacher"], headline_metric(summary)))
    if frontier := Frontier.of(summary):
        table = aligned(frontier.table(f"{result.out}{os.sep}"))
        lines += ["\nThe frontier:", table, *frontier.notes()]
    elif "pareto" in summary:
        lines.append("\nThe Pareto front (validation NLL, then parameters and multiply-accumulates a path):")
        lines += [
            f"  {point['val_nll']:8.4f}{point['n_params']:>12,}{point['macs']:>14,}"
            f"  {result.out / point['model']}"
            for point in summary["pareto"]
        ]
    model = [str(result.out / "best"), *(word for plugin in plugins for word in ("--plugin", plugin))]
    commands = [
        ["ant-nas", "predict", *model, "--data", "PATH", "--output", "predictions.csv"],
        ["ant-nas", "explain", *model, "--data", "PATH"],
        ["ant-nas", "export", *model, "--output", "model.c" if best["bytes"] else "model.onnx"],
        ["ant-nas", "dashboard", str(result.out)],
    ]
    return "\n".join(
        [
            *lines,
            f"\nSaved in {result.out}; open {result.out / 'report.html'} to see it. Next:",
            *(f"  {shlex.join(words)}" for words in commands),
        ]
    )
