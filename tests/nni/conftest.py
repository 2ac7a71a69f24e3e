from importlib.util import find_spec

import pytest

from tests.support.services import need


@pytest.fixture(autouse=True)
def _nni(here, monkeypatch):
    """Give each test its own copy of the files that NNI shares between processes."""
    need(find_spec("nni"), "NNI")
    from nni.tools.nnictl.config_utils import Experiments

    # On first use NNI copies its defaults here without a lock, so another test could read half a file.
    monkeypatch.setenv("NNI_CONFIG_DIR", str(here / "nni-config"))
    monkeypatch.setenv("HOME", str(here))  # It lists its experiments there.
    monkeypatch.setattr(Experiments.__init__, "__defaults__", (str(here / "nni-experiments"),))
