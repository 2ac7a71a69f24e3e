"""A readable tree's questions and formulas in the user's own names, words and units. The text is exact."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.knots import MAX_DIGITS
from ant_nas.data.targets import Classes
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.readable import question_of, sum_of
from ant_nas.model.terms import Form, Term
from ant_nas.model.tree import Tree
from ant_nas.predictor.explaining.cells import is_flag, plain_features, state_text, value_text

_PLAIN = re.compile(r"\w+([ ./-]\w+)*")
_OWN_WORDS = {"is", "not", "or", "if", "max", "missing"}
_DECIMALS_OF_A_CONSTANT = 4
"""Counted from the target's standard deviation. Rounding left fewer, and a float32 has kept more."""


def quoted(text: object) -> str:
    """Quote a name or a value that could be taken for part of the formula around it."""
    text = str(text)
    is_plain = _PLAIN.fullmatch(text) and _OWN_WORDS.isdisjoint(text.split())
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


@dataclass(frozen=True)
class Wording:
    preprocessing: Preprocessing

    def question(self, branch: Node) -> str:
        """Return the condition under which an input goes left."""
        return self._condition(question_of(branch), holds=False)

    def formula(self, leaf: Node) -> list[str]:
        """Return a line for the constant, and then one for each term."""
        module = sum_of(leaf)
        scales, _ = self._units
        lines = [self._constants(module.bias)]
        for term, column in zip(module.terms, module.weight.numpy(force=True).T * scales, strict=True):
            numbers = self._numbers([float(f"{each:.{MAX_DIGITS - 1}g}") for each in column])
            signed = f"− {numbers[1:]}" if numbers.startswith("−") else f"+ {numbers}"
            lines.append(f"{signed} {self._term(term)}")
        return lines

    def subject(self) -> str:
        """Say what the formulas compute."""
        targets = self.preprocessing.targets
        names = [quoted(name) for name in targets.columns]
        if not isinstance(targets, Classes):
            return names[0] if len(names) == 1 else f"({'; '.join(names)})"
        labels = [quoted(label) for label in targets.labels]
        if len(labels) == 2:
            return f"log-odds that {names[0]} is {labels[1]}"
        return f"scores that {names[0]} is ({'; '.join(labels)})"

    def notes(self, tree: Tree) -> list[str]:
        """Say all else that is needed to get the model's answers by hand."""
        return [*self._answer_notes(tree), *self._column_notes(tree)]

    def _answer_notes(self, tree: Tree) -> list[str]:
        targets = self.preprocessing.targets
        if not isinstance(targets, Classes):
            low, high = map(self._constants, sum_of(next(iter(tree.leaves().values()))).bounds)
            return [f"The answer is kept between {low} and {high}."]
        thresholds = getattr(tree.likelihood, "thresholds", None)
        if len(targets.labels) == 2:
            cut = _number(round(math.log(thresholds[1] / thresholds[0]), 6) if thresholds else 0)
            first, second = map(quoted, targets.labels)
            return [
                f"The answer is {second} if the log-odds x are above {cut}, and otherwise {first}.",
                f"The probability of {second} is 1 / (1 + e^−x).",
            ]
        shifts = (
            f", after adding {self._numbers((-np.log(thresholds)).round(6).tolist())}" if thresholds else ""
        )
        return [f"The highest score wins{shifts}. Each probability is e^score over the sum of all."]

    def _column_notes(self, tree: Tree) -> list[str]:
        """A number that was never missing in training may be so later, so each that is used has its fill."""
        terms = [
            term
            for _, node in tree.root.walk()
            for term in ([question_of(node)] if isinstance(node, Branch) else sum_of(node).terms)
        ]
        used = {term.features[0]: self._plain[term.features[0]] for term in sorted(terms)}
        filled = {
            feature: column
            for feature, (column, place) in used.items()
            if column.kind != "category" and not place
        }
        fills = [
            f"{quoted(column.name)} {self._value(column, self._encoding.fills[n])}"
            for n, column in filled.items()
        ]
        kinds = {self._plain[term.features[0]][0].kind for term in terms if term.form != Form.STEP}
        units = [note for kind, note in _DIFFERENCES.items() if kind in kinds]
        return [*([f"A missing cell counts as: {'; '.join(fills)}."] if fills else []), *units]

    def _term(self, term: Term) -> str:
        if term.form == Form.STEP:
            return f"if {self._condition(term, holds=True)}"
        column, _ = self._plain[term.features[0]]
        name = quoted(column.name)
        knot = self._value(column, term.knot)
        if term.sign < 0:
            return f"× max(0, {knot} − {name})"
        difference = f"{name} + {knot[1:]}" if knot.startswith("−") else f"{name} − {knot}"
        if term.form == Form.HINGE:
            return f"× max(0, {name if knot == '0' else difference})"
        return f"× {name}" if knot == "0" else f"× ({difference})"

    def _condition(self, step: Term, *, holds: bool) -> str:
        """Say when a step is 1, or when it is 0."""
        column, place = self._plain[step.features[0]]
        name = quoted(column.name)
        is_above = (step.sign > 0) == holds
        if not is_flag(column, place):
            return f"{name} {'>' if is_above else '≤'} {self._value(column, step.knot)}"
        if column.kind == "number" and not place:
            return f"{name} is {self._value(column, is_above)}"
        states = [state_text(column, self._plain[feature][1]) for feature in step.features]
        *others, last = (quoted(state) if state else "missing" for state in states)
        return f"{name} {'is' if is_above else 'is not'} {', '.join(others)}{' or ' if others else ''}{last}"

    def _value(self, column: Column, value: float) -> str:
        # The shortest decimal that gives the float32 is the one that was chosen.
        shortest = float(np.format_float_scientific(np.float32(value))) if column.kind == "number" else value
        return re.sub("^-", "−", value_text(column, shortest + 0.0, digits=MAX_DIGITS + 1))

    def _constants(self, outputs: Tensor) -> str:
        scales, centers = self._units
        values = (outputs.numpy(force=True) * scales + centers).tolist()
        decimals = [_DECIMALS_OF_A_CONSTANT - math.floor(math.log10(scale)) for scale in scales]
        return self._numbers(list(map(round, values, decimals)))

    def _numbers(self, values: list[float]) -> str:
        """Of two classes, the first has the logit 0."""
        if isinstance(self.preprocessing.targets, Classes) and len(values) == 2:
            values = values[1:]
        return _number(values[0]) if len(values) == 1 else f"({'; '.join(map(_number, values))})"

    @property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        targets = self.preprocessing.targets
        if isinstance(targets, Classes):
            return np.ones((len(targets.labels),)), np.zeros((len(targets.labels),))
        return np.array(targets.scale), np.array(targets.center)

    @property
    def _encoding(self) -> TableEncoding:
        encoding = self.preprocessing.inputs
        assert isinstance(encoding, TableEncoding)
        return encoding

    @cached_property
    def _plain(self) -> dict[int, tuple[Column, int]]:
        return plain_features(self._encoding)


_DIFFERENCES = {"date": "Dates differ in days.", "time": "Times differ in seconds."}


def _number(value: float) -> str:
    """Write all its digits, and no exponent unless it is very large or small."""
    if value and not 1e-9 <= abs(value) < 1e15:
        return f"{value:.15g}".replace("-", "−", value < 0)
    text = np.format_float_positional(float(f"{abs(value):.15g}"), trim="-")
    whole, point, decimals = text.partition(".")
    return f"{'−' if value < 0 else ''}{f'{int(whole):,}' if len(whole) > 4 else whole}{point}{decimals}"
