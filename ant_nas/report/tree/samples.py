"""What the rows at a leaf are like: some of its images or windows, or the columns that set its rows apart."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.rows import Rows
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.model.exits import exits_of
from ant_nas.predictor.explaining.cells import flag_text, is_flag, plain_features, value_text
from ant_nas.predictor.explaining.trace import Trace
from ant_nas.report.tree.waveforms import picture_of

N_PICTURES = 6
_N_EXAMPLES = 12
_N_RANGES = 3
_MIN_GAP = 0.2
"""In standard deviations: a feature whose mean is nearer than this to everyone's sets nothing apart."""


class LeafRows(NamedTuple):
    trace: Trace
    rows: Rows
    here: np.ndarray
    """It marks the rows that reach the leaf."""
    bins: np.ndarray
    """Each row has its class, or its bin in a histogram of the first target."""
    labels: Sequence[str]


def _of_images(leaf: LeafRows, encoding: ImageEncoding) -> dict[str, Any]:
    return _pictured(leaf, lambda n: _thumbnail(leaf.rows, n, encoding))


def _of_signals(leaf: LeafRows, encoding: SignalEncoding) -> dict[str, Any]:
    rows = leaf.rows
    return _pictured(
        leaf, lambda n: picture_of(rows.x(torch.tensor([n], device=rows.device))[0].cpu(), encoding)
    )


def _pictured(leaf: LeafRows, draw: Callable[[int], Image.Image]) -> dict[str, Any]:
    trace, _, here, bins, labels = leaf
    sampled = _even_rows(here) if exits_of(trace.tree.root) else []
    return {
        "pictures": [_as_png(draw(n)) for n in _surest_rows(trace, bins, here)],
        "examples": [(labels[bins[n]], _as_png(draw(n))) for n in sampled],
    }


def _of_table(leaf: LeafRows, encoding: TableEncoding) -> dict[str, Any]:
    return {"ranges": distinctive_ranges(leaf.rows, leaf.here, encoding)}


SAMPLES: dict[str, Callable[[LeafRows, Any], dict[str, Any]]] = {
    "images": _of_images,
    "signals": _of_signals,
    "table": _of_table,
}
"""For each kind of input, this gives the fields of a `NodeProfile` that show a leaf's rows."""


def _surest_rows(trace: Trace, bins: np.ndarray, here: np.ndarray) -> list[int]:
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


def _even_rows(here: np.ndarray) -> list[int]:
    positions = here.nonzero()[0]
    n_chosen = min(_N_EXAMPLES, len(positions))
    return [int(positions[n * len(positions) // n_chosen]) for n in range(n_chosen)]


def _thumbnail(rows: Rows, position: int, encoding: ImageEncoding) -> Image.Image:
    pixels = rows.raw(torch.tensor([position], device=rows.device))[0].cpu().float().numpy()
    pixels = (
        (255 * (pixels - encoding.black) / (encoding.white - encoding.black or 1))
        .clip(0, 255)
        .astype(np.uint8)
    )
    picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    picture.thumbnail((64, 64))
    return picture


def _as_png(picture: Image.Image) -> str:
    """Return it in base64."""
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def distinctive_ranges(rows: Rows, here: np.ndarray, encoding: TableEncoding) -> list[tuple[str, str]]:
    """The features that most set some rows apart, each with its 10th to 90th percentile or its share."""
    positions = torch.arange(len(rows), device=rows.device)
    raw = rows.raw(positions).cpu().numpy()[here]
    normal = rows.x(positions).cpu().numpy()
    gaps = np.abs(normal[here].mean(0) - normal.mean(0)) / (normal.std(0) + 1e-6)
    plain = plain_features(encoding)
    ranges: dict[str, tuple[str, str]] = {}
    for n in np.argsort(-gaps.round(4), kind="stable").tolist():
        if gaps[n] < _MIN_GAP or len(ranges) == _N_RANGES:
            break
        values = raw[:, n][~np.isnan(raw[:, n])]
        if n not in plain or not len(values):
            continue
        column, position = plain[n]
        if is_flag(column, position):
            is_set = bool(normal[here, n].mean() > normal[:, n].mean())
            line = flag_text(column, position, is_set=is_set), f"{(values == is_set).mean():.0%}"
        else:
            ends = (
                value_text(column, float(end)) for end in np.quantile(values, (0.1, 0.9), method="nearest")
            )
            line = column.name, " to ".join(dict.fromkeys(ends))
        ranges.setdefault(column.name, line)
    return list(ranges.values())
