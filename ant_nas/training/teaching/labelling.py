"""The pool of synthetic rows that all the trees of a run learn from."""

import math
import time

import torch

from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.torch_state import derive, seeded
from ant_nas.training.teaching.teachers import Teacher

_ROWS_A_REAL_ROW = 100
_MAX_ROWS = 500_000


def synthetic_rows(
    data: Dataset, teacher: Teacher, n_rows: int | None = None, deadline: float = math.inf
) -> Rows:
    with seeded(derive("neighbours")):
        synthesizer = data.preprocessing.inputs.synthesizer(data.train)
    if n_rows is None:
        n_rows = min(
            _ROWS_A_REAL_ROW * len(data.train), _MAX_ROWS, synthesizer.capacity(teacher.likelihood.n_outputs)
        )
    block_rows = synthesizer.block_rows
    inputs = []
    targets = []
    for start in range(0, n_rows, block_rows):
        with seeded(derive("synthetic", start)):
            block = synthesizer.draw(min(block_rows, n_rows - start))
            inputs.append(block.inputs)
            targets.append(teacher.label(block))
        if time.time() > deadline:
            break
    return Rows.of(torch.cat(inputs).numpy(), torch.cat(targets).numpy(), data.train.front_end)
