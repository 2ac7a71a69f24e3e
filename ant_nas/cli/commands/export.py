"""`ant-nas export`."""

import logging
from argparse import Namespace
from dataclasses import fields

from ant_nas.api.model import load
from ant_nas.export.options import ExportOptions

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    options = {field.name: getattr(arguments, field.name) for field in fields(ExportOptions)}
    card = model.export(arguments.output, **options)
    if card.suffix.lower() == ".zip":
        print(f"Wrote {card}. In the Arduino IDE, choose Sketch > Include Library > Add .ZIP Library.")
    else:
        print(f"Wrote {arguments.output}, and {card}, which describes its input and output.")
    if arguments.precision not in (None, trained_for := model.trees[0].root.precision):
        log.warning(
            f"The model's scores are those of {trained_for}. To train and score one for "
            f"{arguments.precision}, search with --precision {arguments.precision}."
        )
