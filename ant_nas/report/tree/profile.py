"""How data spreads over a tree. It is kept in the run's folder, so that a report needs no data."""

import base64
import io
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from ant_nas.common.schema import Schema
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.targets import Classes
from ant_nas.model.nodes import NodePath
from ant_nas.model.tree import Tree
from ant_nas.predictor.trace import Trace
from ant_nas.report.figures import short_number
from ant_nas.report.tree.folding import FoldedTree

N_BINS = 20
N_PICTURES = 6
_N_RANGES = 3
_MIN_ROWS = 200
_MAX_ROWS = 2_500
_MAX_ANSWERS = 2**23
"""A trace computes every leaf's answer to every row, and each finished trial waits for it."""


class NodeProfile(Schema):
    n_rows: int
    mix: tuple[int, ...]
    """The rows of each class, or a histogram of the first target."""
    turns: tuple[int, ...] = ()
    """At a branch: a histogram of the probability of going left."""
    error: float | None = None
    """At a leaf that rows reach: their error rate or MSE."""
    pictures: tuple[str, ...] = ()
    """At a leaf: typical images, as PNG in base64."""
    ranges: tuple[tuple[str, str], ...] = ()
    """At a leaf: the features that most set its rows apart, and where most of those rows lie."""


class Profile(Schema):
    format: int = 1
    metric: str
    labels: tuple[str, ...] = ()
    target: tuple[str, float, float] | None = None
    """For regression: the first target's name, and the ends of its histograms."""
    least_likely_error: float
    """The error if each row went to the leaf that it is least likely to reach."""
    nodes: dict[NodePath, NodeProfile]

    @classmethod
    def of(cls, tree: Tree, preprocessing: Preprocessing, rows: Rows) -> Self:
        folded = FoldedTree.of(tree)
        n_answers = len(tree.leaves()) * tree.likelihood.n_outputs
        rows = rows.thinned(min(_MAX_ROWS, max(_MIN_ROWS, _MAX_ANSWERS // n_answers)))
        trace = Trace.of(tree, rows)
        y = rows.y.cpu()
        targets = preprocessing.targets
        errors = trace.at(trace.errors)
        if isinstance(targets, Classes):
            bins = y.numpy()
            n_bins = len(targets.labels)
            about: dict[str, Any] = {"labels": tuple(map(str, targets.labels))}
        else:
            values = y[:, 0].double().numpy() * targets.scale[0] + targets.center[0]
            edges = np.histogram_bin_edges(values, N_BINS)
            bins = np.digitize(values, edges[1:-1])
            n_bins = N_BINS
            about = {"target": (targets.columns[0], edges[0], edges[-1])}
        nodes = {}
        inputs = preprocessing.inputs
        for path in folded.nodes:
            here = trace.passes(path)
            details = dict[str, Any]()
            if path not in folded.ends:
                details["turns"] = np.histogram(trace.left_probability(path), N_BINS, (0, 1))[0].tolist()
            elif here.any():
                details["error"] = float(errors[here].mean())
                if isinstance(inputs, ImageEncoding):
                    details["pictures"] = [_png(rows, n, inputs) for n in _typical(trace, bins, here)]
                else:
                    details["ranges"] = _ranges(rows, here, inputs)
            nodes[path] = NodeProfile(
                n_rows=here.sum(), mix=np.bincount(bins[here], minlength=n_bins).tolist(), **details
            )
        worst = float(trace.at(trace.errors, trace.least_likely).mean())
        return cls(metric=tree.likelihood.metric, least_likely_error=worst, nodes=nodes, **about)


def _typical(trace: Trace, bins: np.ndarray, here: np.ndarray) -> list[int]:
    """The rows that a leaf is surest of, with the classes in proportion."""
    ranked = [int(n) for n in np.argsort(-trace.log_joint, kind="stable") if here[n]]
    counts = np.bincount(bins[here])
    chosen = list[int]()
    taken = np.zeros_like(counts)
    for _ in range(min(N_PICTURES, len(ranked))):
        turn = np.argmax(counts / (2 * taken + 1) * (taken < counts))
        chosen.append([n for n in ranked if bins[n] == turn][taken[turn]])
        taken[turn] += 1
    return chosen


def _png(rows: Rows, position: int, encoding: ImageEncoding) -> str:
    pixels = rows.raw(torch.tensor([position], device=rows.device))[0].cpu().float().numpy()
    pixels = (
        (255 * (pixels - encoding.black) / (encoding.white - encoding.black or 1))
        .clip(0, 255)
        .astype(np.uint8)
    )
    picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    buffer = io.BytesIO()
    picture.thumbnail((64, 64))
    picture.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def _ranges(rows: Rows, here: np.ndarray, encoding: TableEncoding) -> list[tuple[str, str]]:
    """From the 10th to the 90th percentile. A lone leaf, with no rival, shows the first features."""
    positions = torch.arange(len(rows), device=rows.device)
    raw = rows.raw(positions).cpu().numpy()[here]
    normal = rows.x(positions).cpu().numpy()
    gaps = np.abs(normal[here].mean(0) - normal.mean(0)) / (normal.std(0) + 1e-6)
    names = encoding.features
    ranges = []
    dates = {column.name for column in encoding.columns if column.kind == "date"}
    for n in np.argsort(-gaps.round(4), kind="stable")[:_N_RANGES]:
        values = raw[:, n][~np.isnan(raw[:, n])]
        if not len(values):
            ranges.append((names[n], "missing"))
        elif np.isin(values, (0, 1)).all() and encoding.scale[n] == 1:
            ranges.append((names[n], f"{values.mean():.0%} of rows"))
        else:
            ends = np.quantile(values, (0.1, 0.9))
            words = [
                str(np.datetime64(int(end), "D")) if names[n] in dates else short_number(end) for end in ends
            ]
            ranges.append((names[n], " to ".join(words)))
    return ranges
