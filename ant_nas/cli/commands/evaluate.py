"""`ant-nas evaluate`."""

import json
from argparse import Namespace

from ant_nas.cli.inputs import model_and_data
from ant_nas.cli.tables import figures_table


def run(arguments: Namespace) -> None:
    model, examples = model_and_data(arguments)
    scores = model.evaluate(examples)
    if arguments.json:
        print(json.dumps(scores | model.costs, indent=2))
    else:
        print(f"{examples.origin}: {len(examples):,} rows\n{figures_table({'': scores}, model.costs)}")
