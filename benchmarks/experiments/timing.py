"""Time and epochs. Growth's are those of all its candidates; the published times are from a Titan X."""

from harness import print_table

from experiments.lab import Lab, Specimen
from experiments.published import MODELS


def phases(specimen: Specimen) -> tuple[str, str]:
    problem = specimen.problem
    history = specimen.history
    per_epoch = max(1, len(problem.data.train) // problem.study.settings.training.batch_size)
    growth = sum(a.curve[-1][0] for decision in history.decisions for a in decision.attempts if a.curve)
    return (
        f"{specimen.growth_seconds / 60:.1f} min, {growth / per_epoch:.0f}",
        f"{specimen.refinement_seconds / 60:.1f} min, {history.refinements[-1].n_steps / per_epoch:.0f}",
    )


def run(lab: Lab) -> None:
    print_table(
        ["Model", "Growth", "Refinement", "Published growth", "Published refinement"],
        ([s.label, *phases(s), MODELS[n].growth, MODELS[n].refinement] for n, s in lab.each_model().items()),
    )
