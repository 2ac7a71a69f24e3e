"""The pool of synthetic rows that all the trees of a run learn from."""

import math

import torch

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.model.torch_state import derive, seeded
from ant_nas.teaching.teachers import Teacher

_ROWS_A_REAL_ROW = 100
"""More would only repeat the neighbourhoods of the same real rows."""
_REAL_ROWS_A_SYNTHETIC_ONE = 1 / 3
"""They then have the quarter of a batch that they usually have with their own labels."""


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


def with_real_rows(synthetic: Rows, real: Rows, teacher: Teacher) -> Rows:
    """Add real rows to a pool, with the teacher's answers in place of their labels.

    Those follow a label as far as the folds have found labels trustworthy, so no validation has to stop a
    tree that learns them.
    """
    with seeded(derive("real rows")):
        drawn = real.sample(math.ceil(_REAL_ROWS_A_SYNTHETIC_ONE * len(synthetic)))
    distinct, places = drawn.unique(return_inverse=True)
    inputs = torch.cat([synthetic.inputs, real.raw(drawn)])
    targets = torch.cat([synthetic.y, teacher.label(real.take(distinct))[places]])
    return Rows.of(inputs.numpy(), targets.numpy(), real.front_end)
