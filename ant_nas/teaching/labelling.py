"""The pool of synthetic rows that all the trees of a run learn from."""

import torch

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.torch_state import derive, seeded
from ant_nas.teaching.teachers import Teacher

_ROWS_A_REAL_ROW = 100
"""More would only repeat the neighbourhoods of the same real rows."""


def synthetic_rows(data: Dataset, teacher: Teacher, most: int, budget: Budget = UNLIMITED) -> Rows:
    """Label up to `most` new rows. Those that the time allowed come again if their number is asked for."""
    with seeded(derive("neighbours")):
        synthesizer = data.preprocessing.inputs.synthesizer(teacher.view(data.train))
    n_rows = min(most, _ROWS_A_REAL_ROW * len(data.train), synthesizer.capacity(teacher.likelihood.n_outputs))
    inputs = []
    targets = []
    for start in range(0, n_rows, synthesizer.block_rows):
        with seeded(derive("synthetic", start)):
            block = synthesizer.draw(min(synthesizer.block_rows, n_rows - start))
            inputs.append(block.inputs)
            targets.append(teacher.label(block))
        if budget.left < 0:
            break
    return Rows.of(torch.cat(inputs).numpy(), torch.cat(targets).numpy(), data.train.front_end)
