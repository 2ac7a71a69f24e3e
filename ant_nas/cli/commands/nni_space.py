"""`ant-nas nni-space`."""

import json
from argparse import Namespace

from ant_nas.nni.hpo.trials import search_space


def run(arguments: Namespace) -> None:
    print(json.dumps(search_space(study=arguments.study, set=arguments.set), indent=2))
