"""`ant-nas export`."""

import logging
from argparse import Namespace

from ant_nas.api.model import load

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    options = {name: getattr(arguments, name) for name in ("inference", "precision", "input")}
    card = model.export(arguments.output, **options)
    print(f"Wrote {arguments.output}, and {card}, which describes its input and output.")
    if arguments.precision not in (None, trained_for := model.trees[0].root.precision):
        log.warning(
            f"The model's scores are those of {trained_for}. To train and score one for "
            f"{arguments.precision}, search with --precision {arguments.precision}."
        )
