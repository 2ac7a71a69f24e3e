"""What the rows at a leaf are like: some of its images, or the columns that set its rows apart."""

import base64
import io

import numpy as np
import torch
from PIL import Image

from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.predictor.cells import flag_text, is_flag, plain_features, value_text
from ant_nas.predictor.trace import Trace

N_PICTURES = 6
_N_EXAMPLES = 12
_N_RANGES = 3
_MIN_GAP = 0.2
"""In standard deviations: a feature whose mean is nearer than this to everyone's sets nothing apart."""


def surest_rows(trace: Trace, bins: np.ndarray, here: np.ndarray) -> list[int]:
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


def even_rows(here: np.ndarray) -> list[int]:
    positions = here.nonzero()[0]
    n_chosen = min(_N_EXAMPLES, len(positions))
    return [int(positions[n * len(positions) // n_chosen]) for n in range(n_chosen)]


def thumbnail(rows: Rows, position: int, encoding: ImageEncoding) -> str:
    """As PNG, in base64."""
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
