"""A kind of input is one class and one entry in the registry."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Literal

import numpy as np
import pytest
import torch

import ant_nas
from ant_nas.data.encoding import Encoding
from ant_nas.data.kinds import KINDS
from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.model.lowered.operations import Dense
from tests.support.data import TINY
from tests.support.services import need

LENGTH = 12


@dataclass
class Traces:
    kind = "traces"
    files = None
    samples: np.ndarray

    def __len__(self):
        return len(self.samples)


class TraceEncoding(Encoding):
    """Each row of numbers is one trace, which the front end reduces to the means of its thirds."""

    noun = "traces"
    study = "tabular"
    kind: Literal["traces"] = "traces"

    @classmethod
    def arranged(cls, examples, settings):
        return replace(examples, inputs=Traces(examples.inputs.frame.to_numpy(np.float32)))

    @classmethod
    def fit(cls, inputs, rows, settings, reserved):
        return cls(), inputs.samples

    def _encode(self, inputs, origin):
        return inputs.samples

    def front_end(self):
        thirds = torch.eye(3).repeat_interleave(LENGTH // 3, dim=1) * 3 / LENGTH
        return FrontEnd((LENGTH,), [Dense(weight=thirds, bias=torch.zeros(3))])


@pytest.fixture
def traces(monkeypatch):
    monkeypatch.setitem(KINDS, "traces", TraceEncoding)
    y = np.arange(200) % 2
    return np.random.default_rng(0).normal(size=(200, LENGTH)) + 2 * y[:, None], y


def test_a_new_kind_is_searched_saved_and_exported_and_its_front_end_counts_against_a_cap(traces, here):
    settings = TINY | {"data.kind": "traces", "modules.transformer.width": 64}
    result = ant_nas.run_search(data=traces, trials=1, max_path_macs=80, out="run", set=settings)
    model = ant_nas.load("run")
    assert (model.predict(traces[0]) == traces[1]).mean() > 0.9
    in_tree = max(cost["macs"] for cost in model.trees[0].root.path_costs().values())
    assert result.summary["best"]["macs"]["max_path"] == 3 * LENGTH + in_tree <= 80

    need(find_spec("onnxruntime"), "onnxruntime")
    from tests.support.runtimes import in_onnxruntime

    model.export("model.onnx")
    found = in_onnxruntime("model.onnx", {"input": traces[0].astype(np.float32)})
    np.testing.assert_allclose(found, model.predict_proba(traces[0]), atol=1e-5)


def test_what_has_no_entry_for_a_kind_refuses_it(traces, here):
    settings = TINY | {"data.kind": "traces"}
    with pytest.raises(ant_nas.InputError, match="no C export for traces"):
        ant_nas.grow(data=traces, set=settings).export("model.c")
    with pytest.raises(ant_nas.InputError, match="no teacher of its own for traces"):
        ant_nas.grow(data=traces, teacher="auto", set=settings)
