"""`ant-nas nni`."""

from argparse import Namespace
from functools import partial

from ant_nas.cli.commands.search import run_with
from ant_nas.nni.hpo.searching import search_in_nni

_FOR_TRIALS = (
    *("study", "data", "val_data", "test_data", "target", "task"),
    *("max_path_params", "max_path_macs", "max_mean_macs", "max_bytes", "precision"),
    *("backbone", "metric", "weight", "class_weight"),
    *("teacher", "trials", "time", "set", "plugin"),
)
"""Not --storage, whose password would reach NNI's logs. The trials inherit it in their environment."""


def run(arguments: Namespace) -> None:
    flags = []
    for name in _FOR_TRIALS:
        given = getattr(arguments, name)
        values = given if isinstance(given, list) else [given]
        flags += [f"--{name.replace('_', '-')}={value}" for value in values if value is not None]
    run_with(partial(search_in_nni, trial_flags=flags, host=arguments.host, port=arguments.port), arguments)
