"""All that is public describes each of its arguments, and has an example that runs."""

import doctest
import functools
import inspect
import re
from importlib.util import find_spec

import pytest
from sklearn.datasets import load_wine

import ant_nas
import ant_nas.nni
from ant_nas.model.modules import registry
from tests.support.data import QUICK
from tests.support.services import need
from tests.support.signatures import parameters_of

METHODS = [name for name, value in inspect.getmembers(ant_nas.Model, inspect.isfunction) if name[0] != "_"]
PUBLIC = [
    *ant_nas.__all__,
    *(f"Model.{name}" for name in METHODS),
    *(f"nni.{name}" for name in ant_nas.nni.__all__ if name != "NODE_OPTIONS"),
]
MADE_BY_ANT_NAS = ("Model", "SearchResult", "Explanation", "InputError", "SearchError")


def resolve(name):
    if name.startswith("nni."):
        need(find_spec("nni"), "NNI")
    return functools.reduce(getattr, name.split("."), ant_nas)


@pytest.fixture(scope="module")
def example_globals():
    wine = load_wine(as_frame=True).frame
    return {"ant_nas": ant_nas, "wine": wine, "model": ant_nas.grow(data=wine, target="target", set=QUICK)}


@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in MADE_BY_ANT_NAS])
def test_the_described_arguments_are_those_of_the_signature(name):
    subject = resolve(name)
    section = inspect.getdoc(subject).partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    (\w+): ", section, re.MULTILINE) == parameters_of(subject)


@pytest.mark.parametrize("name", PUBLIC)
@pytest.mark.usefixtures("brief_defaults", "no_report")
def test_the_example_runs(name, example_globals, here, monkeypatch):
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    example = doctest.DocTestParser().get_doctest(resolve(name).__doc__, example_globals, name, None, 0)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0
