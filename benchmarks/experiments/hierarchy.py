"""What the routers separate in CIFAR-10's test images. The paper finds natural against man-made objects.

A class is listed on the side that takes over two thirds of its images at that router.
"""

from collections.abc import Iterator

import numpy as np
from harness import print_table

from ant_nas.config.problem import Problem
from ant_nas.model.nodes import NodePath
from ant_nas.predictor.scoring import leaf_shares
from ant_nas.predictor.serialization import Member
from ant_nas.predictor.trace import Trace, node_name
from ant_nas.report.tree.picture import draw
from ant_nas.report.tree.profile import Profile
from experiments.lab import Lab, Order, Specimen

MAN_MADE = ("airplane", "automobile", "ship", "truck")


def separated(problem: Problem, trace: Trace, path: NodePath) -> list[str]:
    """The classes on either side of a router, and the share of man-made things on each."""
    y = problem.test.y.numpy()
    labels = np.array(problem.data.preprocessing.targets.labels)
    counts = [np.bincount(y[trace.passes(path + turn)], minlength=len(labels)) for turn in "LR"]
    sides = [", ".join(labels[own > 2 * other]) for own, other in (counts, counts[::-1])]
    shares = [f"{each[np.isin(labels, MAN_MADE)].sum() / max(1, each.sum()):.0%}" for each in counts]
    return [*sides, " / ".join(shares)]


def routers(specimen: Specimen) -> Iterator[list[str]]:
    trace = Trace.of(specimen.tree, specimen.test)
    for path in trace.branches:
        yield [specimen.label, node_name(path), *separated(specimen.problem, trace, path)]
    if not specimen.tree.depth:
        yield [specimen.label, "no router", "", "", ""]


def run(lab: Lab) -> None:
    names = [name for name in lab.models if "cifar10" in name]
    specimens = lab.get([Order(name) for name in names])
    for name, s in zip(names, specimens, strict=True):
        profile = Profile.of(s.tree, s.problem.data.preprocessing, s.test)
        picture = draw(Member(s.tree, leaf_shares(s.tree, s.test)), s.problem.data.preprocessing, profile)
        (lab.out / f"{name}.png").write_bytes(picture.png())
    header = ["Model", "Router", "Left", "Right", "Man-made, left / right"]
    print_table(header, (row for specimen in specimens for row in routers(specimen)))
