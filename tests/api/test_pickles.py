import pickle
import re

import numpy as np
import pytest
from torch import nn

import ant_nas
from ant_nas.model.modules import registry
from tests.support.data import QUICK, blobs_frame, folded


@pytest.fixture
def with_own_module(monkeypatch):
    """A model whose module has an option that is None, against its default."""
    registry.names("transformer")
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))

    @ant_nas.register_transformer("clipped")
    def clipped(shape, *, width=8, limit=0.01):
        return nn.Sequential(nn.Linear(shape[0], width), nn.Hardtanh(-limit, limit) if limit else nn.ReLU())

    modules = {"modules.root": None, "modules.transformer": {"name": "clipped", "limit": None}}
    return ant_nas.grow(data=folded(), set=modules | QUICK)


def test_a_pickled_estimator_names_only_public_classes():
    x, y = blobs_frame().drop(columns="kind"), blobs_frame().kind
    fitted = ant_nas.ANTClassifier(set=QUICK).fit(x, y)
    fitted.model_.note = "the user's"
    pickled = pickle.dumps(fitted, protocol=2)
    assert set(re.findall(rb"c(ant_nas[\w.]*)\n(\w+)", pickled)) == {
        (b"ant_nas", b"ANTClassifier"),
        (b"ant_nas", b"Model"),
    }
    np.testing.assert_allclose(pickle.loads(pickled).predict_proba(x), fitted.predict_proba(x), atol=1e-6)
    assert pickle.loads(pickled).model_.note == "the user's"


def test_an_option_that_is_none_is_saved(with_own_module, tmp_path):
    with_own_module.save(tmp_path)
    loaded = ant_nas.load(tmp_path)
    assert loaded.trees[0].root.edge[0].spec.options["limit"] is None
    np.testing.assert_array_equal(loaded.predict(folded()[0]), with_own_module.predict(folded()[0]))


def test_a_pickle_opens_where_its_users_module_is_not_registered(with_own_module):
    pickled = pickle.dumps(with_own_module)
    del registry._factories["transformer", "clipped"]
    np.testing.assert_array_equal(
        pickle.loads(pickled).predict(folded()[0]), with_own_module.predict(folded()[0])
    )
