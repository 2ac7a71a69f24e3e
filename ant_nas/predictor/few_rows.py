"""Single-path answers for a few rows of a table, for which pandas and batching cost more than the tree."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ant_nas.common.errors import InputError
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.model.lowered.operations import run
from ant_nas.model.lowered.program import Step
from ant_nas.model.torch_state import torch_defaults
from ant_nas.model.tree import Tree

MAX_ROWS = 16


class FewRows:
    @torch_defaults()
    def __init__(self, trees: Sequence[Tree], encoding: TableEncoding) -> None:
        self._roots = [(Step.first_of(tree.root), tree.likelihood) for tree in trees]
        self._encoding = encoding
        self._front_end = encoding.front_end()
        self._functions: dict[Step, Callable[[Tensor], Tensor]] = {}

    def expectation(self, rows: Sequence[Mapping[Any, object]]) -> np.ndarray | None:
        """Class probabilities or standardised means. None if any row needs the whole reader."""
        features = [self._encoding.encode_row(row) for row in rows]
        if None in features:
            return None
        with torch_defaults(), torch.inference_mode():
            inputs = self._front_end.forward(torch.from_numpy(np.array(features, np.float32)))
            return np.concatenate([self._answer(inputs[n : n + 1]) for n in range(len(rows))])

    def _answer(self, x: Tensor) -> np.ndarray:
        answers = [likelihood.answer(self._descend(root, x)).numpy() for root, likelihood in self._roots]
        return sum(answers[1:], answers[0]) / np.float32(len(answers))

    def _descend(self, step: Step, x: Tensor) -> Tensor:
        while True:
            output = (self._functions.get(step) or self._prepare(step))(x)
            match step.followers:
                case (left, right):
                    step = left if output.item() >= 0 else right
                case (step,):
                    x = output
                case _:
                    return output

    def _prepare(self, step: Step) -> Callable[[Tensor], Tensor]:
        try:
            self._functions[step] = partial(run, step.part.lowered(step.part.precision))
        except InputError:
            self._functions[step] = step.part
        return self._functions[step]


def few_rows_in(data: object) -> Sequence[Mapping[Any, object]] | None:
    """A dict, a Series or a short list of dicts, as rows."""
    if isinstance(data, pd.Series):
        data = dict(zip(data.index, data.tolist(), strict=True)) if data.index.is_unique else None
    rows: list[Any] = data if isinstance(data, list) else [data]
    return rows if 0 < len(rows) <= MAX_ROWS and all(isinstance(row, Mapping) for row in rows) else None
