"""DataFrames, arrays, tensors, pictures, (inputs, targets) pairs and torch Datasets."""

import logging
from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import sparse

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Examples, Images
from ant_nas.data.images.pixels import (
    ImageShape,
    Sizing,
    allocate,
    array_pixels,
    channels_last,
    picture_pixels,
    picture_shape,
)
from ant_nas.data.readers.limits import check_cells, check_columns
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.signals.arrays import SignalArray
from ant_nas.data.signals.recordings import SIGNALS
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

_SIGNAL_ASPECT = 4
"""Few pictures are so many times as long as they are wide, and most windows are."""


def read(data: Any, options: ReadOptions, origin: str = "the data") -> Examples:
    if isinstance(data, torch.utils.data.Dataset):
        if options.kind != SIGNALS:
            return _read_dataset(data, options.sizing)
        origin = type(data).__name__
        data = _stacked(data, origin)
    has_targets = isinstance(data, tuple) and len(data) == 2
    x = data[0] if has_targets else data
    if options.kind == SIGNALS and as_frame(x, origin) is None:
        examples = Examples(origin, SignalArray(_array(x, origin)))
    else:
        examples = Examples(origin, _inputs(x, options.sizing, origin))
    return with_targets(examples, data[1]) if has_targets else examples


def with_targets(examples: Examples, y: Any) -> Examples:
    """Images with whole numbers for targets are taken to have classes, however many."""
    targets = name_targets(y, examples.origin)
    if len(targets) != len(examples):
        raise InputError(
            f"{examples.origin} has {len(examples):,} inputs, but targets of shape {np.shape(y)}."
        )
    are_classes = len(targets.names) == 1 and targets.frame.dtypes.iloc[0].kind != "f"
    return replace(
        examples, targets=targets, class_labels=are_classes and isinstance(examples.inputs, Images)
    )


def name_targets(y: Any, origin: str) -> Table:
    y = y.to_pandas() if hasattr(y, "to_pandas") else y
    if not isinstance(y, pd.Series | pd.DataFrame):
        y = _array(y, origin)
    if y.ndim not in (1, 2):
        raise InputError(f"{origin} has targets of shape {y.shape}. Give [N] or [N, T].")
    _check_table(origin, y.shape)
    targets = Table.of(origin, y)
    if targets.named:
        return targets
    n_targets = len(targets.names)
    return Table.of(
        origin, y, ["target"] if n_targets == 1 else [f"target_{n + 1}" for n in range(n_targets)]
    )


def as_frame(x: Any, origin: str) -> pd.DataFrame | None:
    """Any container with named columns as a DataFrame. A dict of single values, or a Series, is one row."""
    x = x.collect() if hasattr(x, "collect_schema") and hasattr(x, "collect") else x
    x = x.to_pandas() if hasattr(x, "to_pandas") else x
    if isinstance(x, pd.DataFrame):
        return x
    if isinstance(x, pd.Series):
        return pd.DataFrame([x.tolist()], columns=x.index)
    is_records = isinstance(x, list) and x and all(isinstance(row, Mapping) for row in x)
    is_structured = isinstance(x, np.ndarray) and x.dtype.names
    if sparse.issparse(x) or not (is_records or is_structured or isinstance(x, Mapping)):
        return None
    is_row = isinstance(x, Mapping) and not any(map(pd.api.types.is_list_like, x.values()))
    try:
        return pd.DataFrame([x] if is_row else x)
    except ValueError as error:
        raise InputError(f"{origin} is not one table: {error}") from None


def _is_one_image(shape: tuple[int, ...], expected: ImageShape) -> bool:
    """A batch of grey images has three axes too, but none that is as short as an axis of channels."""
    if len(shape) != 3 or shape[1:] == expected[1:]:
        return len(shape) == 2 or (shape == expected and expected[0] > 1)
    return shape[2] in (1, 3, 4, expected[0]) or shape[0] == expected[0] > 1


def _inputs(x: Any, sizing: Sizing, origin: str) -> Images | Table:
    if (frame := as_frame(x, origin)) is not None:
        check_columns(origin, frame.shape[1])
        return Table.of(origin, frame)
    pictures = [x] if isinstance(x, Image.Image) else x
    if isinstance(pictures, list) and pictures and isinstance(pictures[0], Image.Image):
        shape = sizing.for_count(len(pictures)).choose([picture_shape(picture) for picture in pictures])
        return Images(np.stack([picture_pixels(picture.copy(), shape) for picture in pictures]))
    if sparse.issparse(x) and sizing.shape is None:  # before it is made dense
        _check_table(origin, x.shape)
    array = _array(x, origin)
    if array.ndim == 2 and sizing.shape and array.shape[1] == np.prod(sizing.shape):
        if sizing.shape[0] > 1:
            log.warning(
                f"{origin} has flat rows, which are read one channel after another. Give [N, H, W, C]."
            )
        array = array.reshape(-1, *sizing.shape)
    if sizing.shape and _is_one_image(array.shape, sizing.shape):
        raise InputError(f"{origin} looks like one image, of shape {array.shape}. Give a batch: x[None].")
    if array.ndim == 2:
        _check_table(origin, array.shape)
        return Table.of(origin, array)
    if array.ndim in (3, 4):
        pixels = array_pixels(channels_last(array, origin), sizing, origin)
        if array.ndim == 3 and sizing.shape is None:
            _announce_signals(array.shape, origin)
        return Images(pixels)
    raise InputError(
        f"{origin} is a {type(x).__name__} of shape {array.shape}. Give a path, a DataFrame, a torch "
        "Dataset, rows [N, F], or images [N, H, W], [N, H, W, C] or [N, C, H, W]."
    )


def _announce_signals(shape: tuple[int, ...], origin: str) -> None:
    shorter, longer = sorted(shape[1:])
    if longer >= _SIGNAL_ASPECT * shorter:
        log.warning(
            f"{origin} has the shape {shape}, and is read as images, which may be resized and mirrored. "
            f"If it holds windows of {longer:,} samples, give --window {longer} or, in Python, window."
        )


def _check_table(origin: str, shape: tuple[int, ...]) -> None:
    """Refuse an array before its columns are named, if even their float32 features would not fit."""
    if len(shape) == 2:
        check_columns(origin, shape[1])
        check_cells(origin, shape[0], shape[1], np.float32().nbytes)


def _array(values: Any, origin: str) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    try:
        return values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    except ValueError as error:
        raise InputError(f"{origin} is not one array: {error}") from None


def _read_dataset(dataset: Any, sizing: Sizing) -> Examples:
    """Read each item once, so random transforms inside the Dataset are drawn once too."""
    origin = type(dataset).__name__
    if isinstance(dataset, torch.utils.data.IterableDataset) or not isinstance(dataset, Sized):
        dataset = list(dataset)
    if not len(dataset):
        raise InputError(f"{origin} has no items.")
    sizing = sizing.for_count(len(dataset))
    inputs = None
    targets = []
    for position, (x, y) in enumerate(_pairs(dataset, origin)):
        x = x if isinstance(x, Image.Image) else _array(x, origin)[None]
        if isinstance(x, Image.Image) or x.ndim > 2:
            images = _inputs(x, sizing, origin)
            assert isinstance(images, Images)
            x = images.pixels
            sizing = Sizing((x.shape[3], x.shape[1], x.shape[2]))
        if inputs is None:
            inputs = allocate((len(dataset), *x.shape[1:]), x.dtype.type)
        if x.shape[1:] != inputs.shape[1:]:
            raise InputError(
                f"{origin}: item {position} has shape {x.shape[1:]}, the first {inputs.shape[1:]}."
            )
        inputs[position] = x[0]
        targets += [] if y is None else [_array(y, origin)]
    assert inputs is not None
    examples = Examples(origin, Images(inputs) if inputs.ndim == 4 else Table.of(origin, inputs))
    return with_targets(examples, targets) if targets else examples


def _stacked(dataset: Any, origin: str) -> Any:
    """Return a Dataset's windows as one array, with their targets if they have any."""
    items = dataset if isinstance(dataset, Sized) else list(dataset)
    pairs = list(_pairs(items, origin))
    inputs = _array([_array(x, origin) for x, _ in pairs], origin)
    targets = [_array(y, origin) for _, y in pairs if y is not None]
    return (inputs, targets) if targets else inputs


def _pairs(dataset: Any, origin: str) -> Iterator[tuple[Any, Any]]:
    for position in range(len(dataset)):
        item = dataset[position]
        item = tuple(item.values()) if isinstance(item, dict) else item
        if not isinstance(item, tuple | list):
            yield item, None
        elif len(item) in (1, 2):
            yield item[0], item[1] if len(item) == 2 else None
        else:
            raise InputError(f"{origin}: item {position} has {len(item)} parts; expected (input, target).")
