"""`ant-nas nni-trial`."""

from argparse import Namespace

from ant_nas.api.nni.trials import run_trial
from ant_nas.cli.commands.search import request_of


def run(arguments: Namespace) -> None:
    run_trial(request_of(arguments), arguments.started)
