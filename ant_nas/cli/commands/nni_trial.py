"""`ant-nas nni-trial`."""

from argparse import Namespace

from ant_nas.api.options import SearchOptions
from ant_nas.nni.hpo.trials import run_trial


def run(arguments: Namespace) -> None:
    run_trial(SearchOptions.among(vars(arguments)), arguments.budget)
