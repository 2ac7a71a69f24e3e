"""`ant-nas predict`."""

from argparse import Namespace

from ant_nas.cli.inputs import model_and_data, write_csv


def run(arguments: Namespace) -> None:
    model, examples = model_and_data(arguments)
    write_csv(model.predict_frame(examples, inference=arguments.inference), arguments.output)
