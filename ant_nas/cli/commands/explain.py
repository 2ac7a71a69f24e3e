"""`ant-nas explain`."""

from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pandas as pd

from ant_nas.cli.inputs import model_and_data, write_csv
from ant_nas.common.errors import InputError
from ant_nas.model.exits import is_exit
from ant_nas.predictor.explaining.explanation import ROUTING_ERROR, SOLVER_ERROR, Explanation
from ant_nas.predictor.explaining.rules import leaf_answers
from ant_nas.predictor.explaining.trace import node_name
from ant_nas.report.figures import short_number

_N_SHOWN = 3
_N_LEAVES_SHOWN = 8
_N_PUSHES_SHOWN = 3


def run(arguments: Namespace) -> None:
    model, examples = model_and_data(arguments)
    if beyond := [row for row in arguments.row if row > len(examples)]:
        raise InputError(
            f"--row {beyond[0]}: {examples.origin} has {len(examples):,} inputs, counted from 1."
        )
    explanation = model.explain(examples, tree=arguments.tree)
    inputs = explanation.inputs
    if len(model.trees) > 1:
        print(f"This is tree {arguments.tree} of an ensemble of {len(model.trees)}; --tree picks another.\n")
    if explanation.nodes is not None:
        inputs = inputs.sort_values("blame", key=pd.isna, kind="stable")  # errors first
    exits = {node_name(path) for path, node in model.trees[arguments.tree].root.walk() if is_exit(node)}
    answers = leaf_answers(model.trees[arguments.tree], model._preprocessing)
    formulas = {node_name(path): lines for path, lines in answers.items()}
    rows = arguments.row or list(inputs["row"][:_N_SHOWN])
    for row in rows:
        print("\n".join(_story(explanation, row, exits, formulas)), end="\n\n")
    if explanation.nodes is not None:
        n_routing, n_solver = (
            (inputs["verdict"] == verdict).sum() for verdict in (ROUTING_ERROR, SOLVER_ERROR)
        )
        print(
            f"Routing errors (another leaf within reach was right): {n_routing:,}. "
            f"Solver errors (none was): {n_solver:,}."
        )
        print(explanation.nodes.rename(columns=lambda name: name.removeprefix("n_")).to_string(index=False))
    if arguments.output:
        write_csv([_one_table(explanation)], arguments.output)
    elif len(rows) < len(inputs) and not arguments.row:
        print(f"Showed {len(rows)} of {len(inputs):,} inputs. --row N picks one; --output writes all.")


def _story(
    explanation: Explanation, row: int, exits: Collection[str], formulas: Mapping[str, list[str]]
) -> Iterator[str]:
    own = explanation.inputs.iloc[row - 1]
    yield f"Input {row}{f' ({own.file})' if 'file' in own else ''}: {_answer(own)}"
    yield from _pushes(explanation.pushes([row]), own)
    for router in explanation.routers[explanation.routers["row"] == row].itertuples():
        if "terms" in own:  # A question is never in doubt.
            yield f"  {router.node}: {router.rule}? {'Yes' if router.turn == 'L' else 'No'}: {router.reason}"
            continue
        yield f"  router {router.node}: left with probability {router.p_left:.3f}, so it goes {router.turn}"
        if pd.notna(router.reason):
            yield f"    most of all because {router.reason}"
        if router.node in exits:
            yield f"    an input leaves if sure: {router.rule}"
        elif pd.notna(router.rule) and pd.notna(router.agreement):
            yield f"    roughly, L if {router.rule} ({router.agreement:.0%} agreement on these inputs)"
        elif pd.notna(router.rule):
            yield f"    L if {router.rule}"
    if "terms" in own:
        yield f"  leaf {own.leaf}: {' '.join(formulas[own.leaf])}"
    else:
        yield from _leaves(explanation, own)
    if pd.notna(own.get("verdict")):
        truth = ", ".join(_shown(value) for name, value in own.items() if name.startswith("true_"))
        yield f"  the truth is {truth}: {own.verdict}{f' at {own.blame}' if pd.notna(own.blame) else ''}"


def _pushes(pushes: pd.DataFrame, own: pd.Series) -> Iterator[str]:
    subject = f"the log-odds of {own.prediction}" if "prediction" in own else "the answer"
    for way, cells in [("up", pushes[pushes["push"] > 0]), ("down", pushes[pushes["push"] < 0][::-1])]:
        if len(cells):
            strongest = cells.head(_N_PUSHES_SHOWN).itertuples()
            texts = (
                f"{each.column} is {each.value} ({'+' * (way == 'up')}{short_number(each.push)})"
                for each in strongest
            )
            yield f"  pushed {subject} {way}: {'; '.join(texts)}"


def _leaves(explanation: Explanation, own: pd.Series) -> Iterator[str]:
    yield f"  leaf {own.leaf}: its path has {own.n_params:,} parameters, {own.macs:,} multiply-accumulates"
    others = explanation.leaves[
        (explanation.leaves["row"] == own.row) & (explanation.leaves["leaf"] != own.leaf)
    ]
    for _, other in others.nlargest(_N_LEAVES_SHOWN, "reach").iterrows():
        yield f"  leaf {other.leaf} (probability {other.reach:.3f}) would have said {_answer(other)}"
    if len(others) > _N_LEAVES_SHOWN:
        yield f"  --output has the {len(others) - _N_LEAVES_SHOWN} less likely leaves"


def _answer(record: pd.Series) -> str:
    if "prediction" in record:
        return f"{record.prediction} ({record.probability:.1%})"
    means = {
        name.removeprefix("predicted_"): v for name, v in record.items() if name.startswith("predicted_")
    }
    return ", ".join(f"{name} = {_shown(value)}" for name, value in means.items())


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _one_table(explanation: Explanation) -> pd.DataFrame:
    """A row for each input, with columns such as `p_left@root`, `prediction@LR` and `push@age`."""
    table = explanation.inputs
    routers = explanation.routers
    for part, node in [
        (routers[["row", "node", "p_left"]], "node"),
        (explanation.leaves, "leaf"),
        (routers[["row", "node", "reason"]].dropna(), "node"),
        (explanation.pushes()[["row", "column", "push"]], "column"),
    ]:
        if len(part):
            wide = part.pivot(index="row", columns=node)
            table = table.join(wide.set_axis(["@".join(names) for names in wide.columns], axis=1), on="row")
    return table
