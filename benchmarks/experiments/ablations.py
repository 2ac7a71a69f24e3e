"""Test error without routers and without transformers, single-path / multi-path."""

from harness import print_table

from experiments.lab import Lab
from experiments.published import MODELS


def run(lab: Lab) -> None:
    whole = lab.each_model()
    chains = lab.each_model("growth.actions=[deepen]")
    bare = lab.each_model("modules.transformer=null")
    print_table(
        ["Model", "Whole", "No routers", "Published", "No transformers", "Published"],
        (
            [
                *(specimen.label, specimen.errors()),
                *(chains[name].errors().partition(" /")[0], MODELS[name].no_routers),
                *(bare[name].errors(), MODELS[name].no_transformers),
            ]
            for name, specimen in whole.items()
        ),
    )
