"""`ant-nas nni`."""

from argparse import Namespace
from functools import partial

from ant_nas.api.options import OPTIONS
from ant_nas.cli.commands.search import run_with
from ant_nas.nni.hpo.searching import search_in_nni

_SET_BY_THE_RUN = ("name", "out", "storage", "workers", "device", "cluster", "seed", "folds", "refit")
"""The password in --storage would reach NNI's logs, so the trials inherit that in their environment."""
_ONLY_IN_PYTHON = ("groups",)
_FOR_TRIALS = (*(name for name in OPTIONS if name not in (*_SET_BY_THE_RUN, *_ONLY_IN_PYTHON)), "plugin")


def run(arguments: Namespace) -> None:
    flags = []
    for name in _FOR_TRIALS:
        given = getattr(arguments, name)
        values = given if isinstance(given, list) else [given]
        flags += [f"--{name.replace('_', '-')}={value}" for value in values if value is not None]
    run_with(partial(search_in_nni, trial_flags=flags, host=arguments.host, port=arguments.port), arguments)
