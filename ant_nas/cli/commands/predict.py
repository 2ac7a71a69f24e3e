"""`ant-nas predict`."""

from argparse import Namespace

from ant_nas.cli.inputs import model_and_settings, write_csv


def run(arguments: Namespace) -> None:
    model, settings = model_and_settings(arguments)
    pieces = model._preprocessing.read_pieces(arguments.data, settings)
    frames = (
        model.predict_frame(
            each, inference=arguments.inference, interval=arguments.interval, smoothing=arguments.smoothing
        )
        for each in pieces
    )
    write_csv(frames, arguments.output)
