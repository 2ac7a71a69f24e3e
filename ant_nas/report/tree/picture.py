"""A tree as cards from left to right, so that more leaves make it taller and never smaller."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.nodes import Branch, Leaf, Node, NodePath
from ant_nas.model.readable import is_readable
from ant_nas.predictor.explaining.rules import Rule, exact_rules, leaf_answers
from ant_nas.predictor.explaining.trace import node_name
from ant_nas.predictor.storing.serialization import Member
from ant_nas.report.figures import short_number
from ant_nas.report.tree.canvas import FAINT, INK, RULE, Box, Canvas, Label, Line, Shape, Thumbnail
from ant_nas.report.tree.folding import End, FoldedTree
from ant_nas.report.tree.profile import NodeProfile, Profile
from ant_nas.report.tree.samples import N_PICTURES
from ant_nas.report.tree.text import describe_part, describe_router, describe_shape, node_error

ROUTER = "#b45309"
SOLVER = "#047857"
TRANSFORMER = "#1d4ed8"

CLASS_COLORS = (
    *("#4e79a7", "#f28e2b", "#e15759", "#76b7b2", "#59a14f"),
    *("#edc948", "#b07aa1", "#ff9da7", "#9c755f", "#79706e"),
    *("#a0cbe8", "#ffbe7d", "#8cd17d", "#b6992d", "#499894"),
    *("#d37295", "#d4a6c8", "#d7b5a6", "#2f4b7c", "#a05195"),
)
"""Tableau's colours, and two more. Past these they repeat; each card names its commonest classes."""
_MAX_IN_LEGEND = 30
_CARD = 216
_PADDING = 9
_MARGIN = 12
_LINE = 15
_INNER = _CARD - 2 * _PADDING
_CHARACTERS_A_LINE = 31
_MAX_LINES = 4
_STEP = 126
_STUB = 26
_ROW_GAP = 10
"""A column is offset by just over half a card, so that the deepest default tree fits a screen's width."""

Painter = Callable[[float, float], Iterator[Shape]]
"""Draws one strip of a card, given the strip's top left corner."""


@dataclass
class _Card:
    strips: list[tuple[float, Painter]] = field(default_factory=list)
    top: float = 0

    @property
    def height(self) -> float:
        return 2 * _PADDING + sum(height for height, _ in self.strips)

    @property
    def middle(self) -> float:
        return self.top + self.height / 2

    def write(self, left: str, right: str = "", color: str = FAINT, *, bold: bool = False) -> None:
        def paint(x: float, y: float) -> Iterator[Shape]:
            yield (end := Label(x + _INNER, y + 11, right, FAINT, anchor="end", room=0.75 * _INNER))
            yield Label(x, y + 11, left, color, bold=bold, room=_INNER - end.width - (6 if right else 0))

        self.strips.append((_LINE, paint))

    def wrap(self, text: str, color: str) -> None:
        for line in textwrap.wrap(text, _CHARACTERS_A_LINE, max_lines=_MAX_LINES, placeholder="…"):
            self.write(line, color=color)


def draw(member: Member, preprocessing: Preprocessing, profile: Profile | None = None) -> Canvas:
    """With a profile, the cards also show what the data does at each node."""
    rules = exact_rules(member.tree, preprocessing)
    answers = leaf_answers(member.tree, preprocessing)
    folded = FoldedTree.of(member.tree)
    nodes = folded.nodes
    by_leaf = dict(zip(member.tree.leaves(), member.shares, strict=True))
    shares = {path: sum(s for leaf, s in by_leaf.items() if leaf.startswith(path)) for path in nodes}
    if profile:
        shares = {path: profile.share(path) for path in nodes}
        rules = {path: node.rule for path, node in profile.nodes.items() if node.rule}
    cards = {
        path: _card(path, node, folded.ends.get(path), rules.get(path), answers.get(path, ()), profile)
        for path, node in nodes.items()
    }
    width = max(2 * _MARGIN + _CARD + max(map(len, nodes)) * _STEP, 480)
    shapes, top = _legend(profile, width)
    bottom = top + _arrange(cards)
    for card in cards.values():
        card.top += top
    for path, card in cards.items():
        x = _MARGIN + len(path) * _STEP
        if path:
            shapes += _edge(cards[path[:-1]], x, card.middle, shares[path])
        shapes.append(
            Box(x, card.top, _CARD, card.height, "#f3faf7" if path in folded.ends else "#fffaf0", RULE, 6)
        )
        y = card.top + _PADDING
        for height, paint in card.strips:
            shapes += paint(x + _PADDING, y)
            y += height
    return Canvas(width, bottom + _MARGIN, shapes)


def _arrange(cards: dict[NodePath, _Card]) -> float:
    """Put each branch between its two sides, and each card as high as it fits. Return the lowest point."""
    floors = defaultdict[int, float](float)
    last_top = 0.0
    for path in sorted(cards, key=lambda path: path + "M"):  # L < M < R
        card = cards[path]
        column = len(path)
        card.top = last_top = max(last_top, *(floors[column + offset] for offset in (-1, 0, 1)))
        floors[column] = card.top + card.height + _ROW_GAP
    return max(floors.values())


def _card(
    path: NodePath,
    node: Node,
    end: End | None,
    rule: Rule | None,
    answer: Sequence[str],
    profile: Profile | None,
) -> _Card:
    card = _Card()
    stats = profile.nodes[path] if profile else None
    error = node_error(profile.metric, stats.error) if profile and stats and stats.error is not None else ""
    card.write(node_name(path), error, INK, bold=True)
    for part in node.transformers:
        name = describe_part(part)
        shape = describe_shape(part.out_shape)
        if len(name + shape) < _CHARACTERS_A_LINE:
            card.write(name, shape, TRANSFORMER)
        else:
            card.wrap(name, TRANSFORMER)
            card.write("", shape)
    if end:
        title = (
            f"solver {describe_part(node.solver)}" if isinstance(node, Leaf) else f"{end.n_leaves:,} leaves"
        )
        card.write(title, color=SOLVER)
        for line in answer:
            card.wrap(line, INK)
        if not is_readable(node):
            card.write(f"{end.cost['n_params']:,} parameters on path")
    elif isinstance(node, Branch):
        card.write(describe_router(node), color=ROUTER)
        if rule:
            _add_rule(card, rule)
    if profile and stats:
        if stats.answer and end and not answer:
            card.write(f"answers {stats.answer[0]}", f"{stats.answer[1]:.0%} of them", INK)
        # A question is never in doubt, and the path says what sets a readable leaf's inputs apart.
        _add_data(
            card,
            stats.model_copy(update={"ranges": (), "turns": ()}) if is_readable(node) else stats,
            profile,
            is_end=bool(end),
        )
    return card


def _add_rule(card: _Card, rule: Rule) -> None:
    card.write(rule.opening, "" if rule.agreement is None else f"{rule.agreement:.0%} agreement")
    for n, condition in enumerate(rule.conditions):
        card.wrap(f"{rule.joint} {condition}" if n else condition, INK)


def _add_data(card: _Card, stats: NodeProfile, profile: Profile, *, is_end: bool) -> None:
    if not stats.n_rows:
        card.write("none of these inputs came here")
        return
    if profile.target:
        name, low, high = profile.target
        if stats.predictions and is_end:
            card.write("predicts", " to ".join(map(short_number, stats.predictions)), INK)
        card.write(f"true {name}:")
        card.strips.append((24, partial(_histogram, stats.mix, CLASS_COLORS[0])))
        card.write(short_number(low), short_number(high))
    else:
        card.strips.append((15, partial(_class_bar, stats.mix, profile.labels)))
        commonest = np.argsort([-rows for rows in stats.mix], kind="stable")[:3]
        shares = ((profile.labels[n], stats.mix[n] / stats.n_rows) for n in commonest)
        card.write(" · ".join(f"{label}: {share:.0%}" for label, share in shares if share > 0.005))
    if stats.turns:
        card.strips.append((24, partial(_histogram, stats.turns[::-1], ROUTER)))
        card.write(
            *(("leaves", "goes on") if stats.rule and stats.rule.is_exit else ("sure of L", "sure of R"))
        )
    if stats.ranges and stats.n_rows < profile.nodes[""].n_rows:
        card.write("what sets its inputs apart:")
        for name, span in stats.ranges:
            card.write(name, span, INK)
    if stats.pictures:
        card.write("inputs that it is surest of:")
        card.strips.append((_INNER / N_PICTURES + 1, partial(_thumbnails, stats.pictures)))


def _histogram(counts: Sequence[int], color: str, x: float, y: float) -> Iterator[Shape]:
    step = _INNER / len(counts)
    yield Line([(x, y + 23), (x + _INNER, y + 23)])
    for n, count in enumerate(counts):
        if count:
            height = max(1, 20 * count / max(counts))
            yield Box(x + n * step, y + 23 - height, step - 1, height, color, tip=f"{count:,} inputs")


def _class_bar(counts: Sequence[int], labels: Sequence[str], x: float, y: float) -> Iterator[Shape]:
    total = sum(counts)
    for n, count in enumerate(counts):
        if count:
            yield Box(
                x, y + 3, _INNER * count / total, 11, _color(n), tip=f"{labels[n]}: {count / total:.1%}"
            )
            x += _INNER * count / total


def _thumbnails(pictures: Sequence[str], x: float, y: float) -> Iterator[Shape]:
    step = _INNER // N_PICTURES
    return (Thumbnail(x + n * step, y + 3, step - 2, png) for n, png in enumerate(pictures))


def _edge(parent: _Card, x: float, y: float, share: float) -> Iterator[Shape]:
    """From the top or bottom of the parent's card to (x, y)."""
    width = 1 + 7 * share
    corner = x - _STUB
    goes_up = y < parent.top
    yield Line(
        [(corner, parent.top + (0 if goes_up else parent.height)), (corner, y), (x, y)], "#9aa5b1", width
    )
    text = f"{share:.0%}" if share >= 0.01 or not share else "<1%"
    yield Label(x - 3, y + (-6 - width / 2 if goes_up else 13 + width / 2), text, size=10, anchor="end")


def _legend(profile: Profile | None, width: float) -> tuple[list[Shape], float]:
    """The classes' colours, and the height at which the cards can begin."""
    shapes: list[Shape] = []
    x = float(_MARGIN)
    y = float(_MARGIN)
    if not profile or not 0 < len(profile.labels) <= _MAX_IN_LEGEND:
        return shapes, y
    for n, name in enumerate(profile.labels):
        span = 26 + Label(0, 0, name, room=140).width
        if x + span > width:
            x = _MARGIN
            y = y + _LINE + 2
        shapes += [Box(x, y + 1, 11, 11, _color(n), radius=2), Label(x + 15, y + 11, name, room=140)]
        x += span
    return shapes, y + _LINE + _ROW_GAP


def _color(class_number: int) -> str:
    return CLASS_COLORS[class_number % len(CLASS_COLORS)]
