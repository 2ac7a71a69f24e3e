from importlib.util import find_spec

import pytest

from tests.support.services import need


@pytest.fixture(autouse=True)
def _nni(here, monkeypatch):
    """NNI lists its experiments in the home folder."""
    need(find_spec("nni"), "NNI")
    from nni.tools.nnictl.config_utils import Experiments

    monkeypatch.setenv("HOME", str(here))
    monkeypatch.setattr(Experiments.__init__, "__defaults__", (str(here / "nni-experiments"),))
