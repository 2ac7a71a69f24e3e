"""The pool of synthetic rows that all the trees of a run learn from."""

import math
import time

import torch

from ant_nas.data.dataset import Dataset
from ant_nas.data.images.synthetic import Blender
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.synthetic import Synthesizer
from ant_nas.model.torch_state import derive, seeded
from ant_nas.training.teaching.teachers import Teacher

_ROWS_A_REAL_ROW = 100
_MAX_ROWS = 500_000
_MAX_VALUES = 2**26
_MAX_REAL_ROWS = 100_000
"""More than this many are not searched for neighbours."""
_BLOCK_ROWS = 10_000
_MAX_IMAGE_BYTES = 2**29
_BLOCK_IMAGES = 250


def pool_size(data: Dataset, teacher: Teacher) -> int:
    if data.preprocessing.inputs.kind == "images":
        n_fitting = _MAX_IMAGE_BYTES // data.train.inputs[0].nbytes
        return min(_ROWS_A_REAL_ROW * len(data.train), _MAX_ROWS, n_fitting)
    width = data.preprocessing.inputs.shape[0] + 2 * teacher.likelihood.n_outputs
    return min(_ROWS_A_REAL_ROW * len(data.train), _MAX_ROWS, _MAX_VALUES // width)


def synthetic_rows(data: Dataset, teacher: Teacher, n_rows: int, deadline: float = math.inf) -> Rows:
    """Up to `n_rows`. Those that the deadline allowed come again if their number is asked for."""
    encoding = data.preprocessing.inputs
    synthesizer: Synthesizer | Blender = Blender(data.train)
    block_rows = _BLOCK_IMAGES
    if isinstance(encoding, TableEncoding):
        block_rows = _BLOCK_ROWS
        with seeded(derive("neighbours")):
            synthesizer = Synthesizer(data.train.thinned(_MAX_REAL_ROWS), encoding)
    inputs = []
    targets = []
    for start in range(0, n_rows, block_rows):
        with seeded(derive("synthetic", start)):
            block = synthesizer.draw(min(block_rows, n_rows - start))
            inputs.append(block.inputs)
            targets.append(teacher.label(block))
        if time.time() > deadline:
            break
    return Rows.of(torch.cat(inputs).numpy(), torch.cat(targets).numpy(), data.train.normaliser)
