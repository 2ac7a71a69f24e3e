"""What a router does, as a rule about the user's own columns."""

import math

import numpy as np
import torch
from sklearn.tree import DecisionTreeClassifier

from ant_nas.common.schema import Schema
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.targets import Classes
from ant_nas.model.exits import is_exit, margin_of
from ant_nas.model.lowered.operations import Stump
from ant_nas.model.nodes import Branch, NodePath
from ant_nas.model.readable import is_readable
from ant_nas.model.tree import Tree
from ant_nas.predictor.explaining.cells import flag_text, is_flag, number_text, plain_features, value_text
from ant_nas.predictor.explaining.formulas import Wording
from ant_nas.predictor.explaining.trace import Trace
from ant_nas.predictor.scoring.evaluation import thresholds_of
from ant_nas.predictor.scoring.predictions import decide

_MIN_ROWS_A_SIDE = 15
_MAX_ROWS = 2_500
_MAX_FEATURES = 48
_MIN_AGREEMENT = 0.7
_MIN_GAIN = 0.03
"""The agreement that a second condition must add."""


class Rule(Schema):
    """When a router sends an input left."""

    conditions: tuple[str, ...]
    joint: str = "and"
    agreement: float | None = None
    """For a surrogate rule, the share of inputs that it sends as the router does, averaged over the two
    sides, so that chance is a half. None for a rule that is exact."""
    is_exit: bool = False

    @property
    def opening(self) -> str:
        if self.is_exit:
            return "leaves if sure:"
        return "L if" if self.agreement is None else "roughly, L if"

    @property
    def text(self) -> str:
        return f" {self.joint} ".join(self.conditions)

    @property
    def sentence(self) -> str:
        closing = "" if self.agreement is None else f" ({self.agreement:.0%} agreement)"
        return f"{self.opening} {self.text}{closing}"


def exact_rules(tree: Tree, preprocessing: Preprocessing) -> dict[NodePath, Rule]:
    """The rules that can be read off a tree without data: exits, and thresholds on untransformed columns."""
    encoding = preprocessing.inputs
    rules = {}
    for path, node in tree.root.walk():
        if not isinstance(node, Branch):
            continue
        if is_exit(node):
            rules[path] = _exit_rule(node, tree)
        elif is_readable(node):
            rules[path] = Rule(conditions=(Wording(preprocessing).question(node),))
        elif node.router.spec.name == "axis" and isinstance(encoding, TableEncoding):
            is_transformed = any(each.transformers for each in [*tree.branches_above(path), node])
            if not is_transformed and (rule := _threshold_rule(node, encoding)):
                rules[path] = rule
    return rules


def leaf_answers(tree: Tree, preprocessing: Preprocessing) -> dict[NodePath, list[str]]:
    """Return the lines that say what a leaf answers, where that can be told without data."""
    if is_readable(tree.root):
        return {path: Wording(preprocessing).formula(leaf) for path, leaf in tree.leaves().items()}
    targets = preprocessing.targets
    answers = {}
    for path, leaf in tree.leaves().items():
        if leaf.solver.spec.name != "constant":
            continue
        answer = tree.likelihood.answer(leaf.solver(leaf.solver.example())).detach().cpu()
        if isinstance(targets, Classes):
            (chosen,) = decide(answer.numpy(), thresholds_of([tree]))
            answers[path] = [f"answers {targets.labels[chosen]} ({answer[0, chosen]:.0%})"]
        else:
            answers[path] = [f"answers {', '.join(map(number_text, targets.decode(answer.numpy()).ravel()))}"]
    return answers


def rules_of(trace: Trace, preprocessing: Preprocessing, rows: Rows) -> dict[NodePath, Rule]:
    """The exact rules and, as in CART, a surrogate for each other router that the rows show enough of."""
    rules = exact_rules(trace.tree, preprocessing)
    encoding = preprocessing.inputs
    if not isinstance(encoding, TableEncoding):
        return rules
    plain = plain_features(encoding)
    center = np.array(encoding.center, np.float32)
    for path in (path for path in trace.branches if path not in rules):
        here = trace.passes(path).nonzero()[0]
        here = here[:: max(1, math.ceil(len(here) / _MAX_ROWS))]
        goes_left = trace.passes(path + "L")[here]
        if min(goes_left.sum(), (~goes_left).sum()) < _MIN_ROWS_A_SIDE:
            continue
        features = rows.raw(torch.as_tensor(here, device=rows.device)).cpu().numpy()
        features = np.where(np.isnan(features), center, features)  # as the model fills gaps
        if rule := _surrogate_rule(features[:, list(plain)], goes_left, list(plain.values())):
            rules[path] = rule
    return rules


def _exit_rule(branch: Branch, tree: Tree) -> Rule:
    """The router compares two logits, whose gap is the logarithm of a ratio of probabilities."""
    ratio = math.exp(margin_of(branch).threshold.item() / tree.likelihood.spread.item())
    condition = f"the top class is at least {number_text(ratio, digits=3)} times as likely as the next"
    return Rule(conditions=(condition,), is_exit=True)


def _threshold_rule(branch: Branch, encoding: TableEncoding) -> Rule | None:
    """None if the router asks about the phase of a cycle, or sends every possible input one way."""
    (stump,) = branch.router.lowered("float32")
    assert isinstance(stump, Stump)
    feature = int(stump.feature)
    bent = stump.threshold.item()
    if (plain := plain_features(encoding).get(feature)) is None or abs(bent) >= TableEncoding.LIMIT:
        return None
    standard = bent / math.sqrt(1 - (bent / TableEncoding.LIMIT) ** 2)
    threshold = encoding.center[feature] + encoding.scale[feature] * standard
    if is_flag(*plain) and not 0 < threshold < 1:
        return None
    digits = 4 + max(0, int(math.log10(max(1, abs(threshold) / encoding.scale[feature]))))
    return Rule(conditions=(_condition(*plain, threshold, digits, is_above=stump.slope.item() > 0),))


def _surrogate_rule(
    features: np.ndarray, goes_left: np.ndarray, plain: list[tuple[Column, int]]
) -> Rule | None:
    """One condition, or two where the second earns its place."""
    gaps = np.abs(features[goes_left].mean(0, float) - features[~goes_left].mean(0, float)) / (
        features.std(0, float) + 1e-30
    )
    candidates = np.argsort(-gaps, kind="stable")[:_MAX_FEATURES]
    features = features[:, candidates]
    balance = np.where(goes_left, (~goes_left).mean(), goes_left.mean())
    rule = None
    needed = _MIN_AGREEMENT
    for n_leaves in (2, 3):
        surrogate = DecisionTreeClassifier(
            max_leaf_nodes=n_leaves, min_samples_leaf=_MIN_ROWS_A_SIDE, random_state=0
        )
        surrogate.fit(features, goes_left, sample_weight=balance)
        agreement = np.average(surrogate.predict(features) == goes_left, weights=balance)
        if agreement >= needed:
            rule = _in_words(surrogate, features, [plain[n] for n in candidates], agreement)
            needed = agreement + _MIN_GAIN
    return rule


def _in_words(
    surrogate: DecisionTreeClassifier, features: np.ndarray, plain: list[tuple[Column, int]], agreement: float
) -> Rule:
    """Each split of so small a tree has a leaf on one side, which says which of its sides leads left."""
    nodes = surrogate.tree_
    is_split = nodes.feature >= 0
    says_left = nodes.value[:, 0].argmax(1) == 1
    conditions = []
    for n in is_split.nonzero()[0]:
        above = nodes.children_right[n]
        is_above = not says_left[nodes.children_left[n]] if is_split[above] else bool(says_left[above])
        column, position = plain[nodes.feature[n]]
        threshold, digits = _roundest(features[:, nodes.feature[n]], nodes.threshold[n])
        conditions.append(_condition(column, position, threshold, digits, is_above=is_above))
    joint = "or" if says_left[~is_split].sum() > 1 else "and"
    return Rule(conditions=tuple(conditions), joint=joint, agreement=agreement)


def _roundest(values: np.ndarray, threshold: float) -> tuple[float, int]:
    """The number of fewest digits that parts the values as `threshold` does, and its digits."""
    below = values[values <= threshold].max()
    above = values[values > threshold].min()
    for digits in range(1, 9):
        for number in (float(f"{each:.{digits}g}") for each in (threshold, below)):
            if below <= np.float32(number) < above:
                return number, max(4, digits)
    return threshold, 9


def _condition(column: Column, position: int, threshold: float, digits: int, *, is_above: bool) -> str:
    if is_flag(column, position):
        return flag_text(column, position, is_set=is_above)
    return f"{column.name} {'>' if is_above else '≤'} {value_text(column, threshold, digits)}"
