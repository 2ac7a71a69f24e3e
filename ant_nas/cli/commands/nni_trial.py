"""`ant-nas nni-trial`."""

from argparse import Namespace

from ant_nas.cli.commands.search import options_of
from ant_nas.nni.hpo.trials import run_trial


def run(arguments: Namespace) -> None:
    run_trial(options_of(arguments), arguments.started)
