"""`ant-nas export`."""

from argparse import Namespace

from ant_nas.api.model import load


def run(arguments: Namespace) -> None:
    card = load(arguments.model).export(arguments.output, inference=arguments.inference)
    print(f"Wrote {arguments.output}, and {card}, which describes its input and output.")
