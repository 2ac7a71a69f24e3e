"""The paper's eight experiments. Each prints a table with the published figures beside ours."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from ant_nas.config.problem import Problem
from ant_nas.data.rows import Rows
from ant_nas.model.nodes import NodePath
from ant_nas.model.tree import Tree
from ant_nas.predictor.explaining.trace import Trace, node_name
from ant_nas.predictor.scoring.evaluation import leaf_shares, score
from ant_nas.predictor.storing.serialization import Member
from ant_nas.report.tree.picture import draw
from ant_nas.report.tree.profile import Profile
from benchmarks.harness import print_table
from benchmarks.paper.lab import REDUCED_ROWS, Lab, Order, Specimen
from benchmarks.paper.published import DATA_SIZES, ENSEMBLES, MODELS

DATA_SIZE_STUDIES = {
    "ant-cifar10-c": (),
    "all-cnn": ("recipe=paper",),
    "linear": ("recipe=paper", "data.standard=cifar10"),
}
MAN_MADE = ("airplane", "automobile", "ship", "truck")


def errors(lab: Lab) -> None:
    """Test error and parameters, single-path / multi-path."""
    print_table(
        ["Model", "Leaves", "Error", "Published", "Parameters", "Published"],
        (
            [
                s.label,
                len(s.tree.leaves()),
                s.errors(),
                MODELS[name].error,
                s.n_params(),
                MODELS[name].n_params,
            ]
            for name, s in lab.each_model().items()
        ),
    )


def ablations(lab: Lab) -> None:
    """Test error without routers and without transformers, single-path / multi-path."""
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


def _path_errors(specimen: Specimen) -> list[str]:
    trace = Trace.of(specimen.tree, specimen.test)
    return [specimen.figure(trace.at(trace.errors, leaf).mean()) for leaf in (trace.leaf, trace.least_likely)]


def paths(lab: Lab) -> None:
    """Test error on the path that the routers select, and on the least likely one."""
    print_table(
        ["Model", "Leaves", "Selected", "Least likely", "Published"],
        (
            [specimen.label, len(specimen.tree.leaves()), *_path_errors(specimen), MODELS[name].least_likely]
            for name, specimen in lab.each_model().items()
        ),
    )


def _ensemble_row(lab: Lab, name: str) -> list[str]:
    members = lab.get([Order(name, seed=seed) for seed in range(8)])
    first = members[0]
    trees = [member.tree for member in members]
    (error, n_params) = ENSEMBLES[name]
    return [
        first.label,
        first.errors(),
        MODELS[name].error,
        first.errors(*trees),
        error,
        first.n_params(*trees),
        n_params,
    ]


def ensembles(lab: Lab) -> None:
    """One tree against the average of 8 from different seeds, single-path / multi-path."""
    print_table(
        ["Model", "One tree", "Published", "8 trees", "Published", "Their parameters", "Published"],
        (_ensemble_row(lab, name) for name in ENSEMBLES if name in lab.models),
    )


def data_size(lab: Lab) -> None:
    """Multi-path test error and parameters on CIFAR-10, against the number of training images.

    The paper has only a plot, in which the trees get larger with the data. The validation rows stay the same.
    """
    figure = Figure((9, 3.4), layout="constrained")
    data_sizes = [n for n in DATA_SIZES if lab.is_full or n <= REDUCED_ROWS]
    columns = {}
    error_axes, size_axes = figure.subplots(1, 2)
    for study, settings in DATA_SIZE_STUDIES.items():
        specimens = lab.get([Order(study, settings, n_rows=n) for n in data_sizes])
        error_rates = [100 * score([s.tree], s.test, "multi")["error"] for s in specimens]
        sizes = [sum(p.numel() for p in s.tree.parameters()) for s in specimens]
        error_axes.semilogx(data_sizes, error_rates, "o-", label=specimens[0].label.replace("`", ""))
        size_axes.loglog(data_sizes, sizes, "o-")
        columns[specimens[0].label] = [f"{e:.1f} with {n:,}" for e, n in zip(error_rates, sizes, strict=True)]
    error_axes.set(xlabel="training images", ylabel="test error, %")
    size_axes.set(xlabel="training images", ylabel="parameters")
    error_axes.legend()
    figure.savefig(lab.out / "data-size.png")
    print_table(["Images", *columns], zip((f"{n:,}" for n in data_sizes), *columns.values(), strict=True))


def _polarised(tree: Tree, rows: Rows) -> str:
    trace = Trace.of(tree, rows)
    if not trace.branches:
        return "no router"
    decisions = np.concatenate([trace.left_probability(path) for path in trace.branches])
    return f"{np.mean(np.abs(decisions - 0.5) > 0.45):.0%}"


def refinement(lab: Lab) -> None:
    """Before and after refinement, which should lower the error, polarise routers and empty branches.

    A decision is polarised if a router on a test row's path gives one side over 95%.
    """
    print_table(
        ["Model", "Error before", "After", "Polarised before", "After", "Leaves grown", "Pruned"],
        (
            [
                *(s.label, s.errors(s.before), s.errors()),
                *(_polarised(s.before, s.test), _polarised(s.tree, s.test)),
                *(len(s.before.leaves()), len(s.history.refinements[-1].pruned)),
            ]
            for s in lab.each_model().values()
        ),
    )


def _phases(specimen: Specimen) -> tuple[str, str]:
    problem = specimen.problem
    history = specimen.history
    per_epoch = max(1, len(problem.data.train) // problem.study.settings.training.batch_size)
    growth = sum(a.curve[-1][0] for decision in history.decisions for a in decision.attempts if a.curve)
    return (
        f"{specimen.growth_seconds / 60:.1f} min, {growth / per_epoch:.0f}",
        f"{specimen.refinement_seconds / 60:.1f} min, {history.refinements[-1].n_steps / per_epoch:.0f}",
    )


def timing(lab: Lab) -> None:
    """Time and epochs. Growth's are those of all its candidates; the published times are from a Titan X."""
    print_table(
        ["Model", "Growth", "Refinement", "Published growth", "Published refinement"],
        ([s.label, *_phases(s), MODELS[n].growth, MODELS[n].refinement] for n, s in lab.each_model().items()),
    )


def _separated(problem: Problem, trace: Trace, path: NodePath) -> list[str]:
    """The classes on either side of a router, and the share of man-made things on each."""
    y = problem.test.y.numpy()
    labels = np.array(problem.data.preprocessing.targets.labels)
    counts = [np.bincount(y[trace.passes(path + turn)], minlength=len(labels)) for turn in "LR"]
    sides = [", ".join(labels[own > 2 * other]) for own, other in (counts, counts[::-1])]
    shares = [f"{each[np.isin(labels, MAN_MADE)].sum() / max(1, each.sum()):.0%}" for each in counts]
    return [*sides, " / ".join(shares)]


def _routers(specimen: Specimen) -> Iterator[list[str]]:
    trace = Trace.of(specimen.tree, specimen.test)
    for path in trace.branches:
        yield [specimen.label, node_name(path), *_separated(specimen.problem, trace, path)]
    if not specimen.tree.depth:
        yield [specimen.label, "no router", "", "", ""]


def hierarchy(lab: Lab) -> None:
    """What the routers separate in CIFAR-10's test images. The paper finds natural against man-made objects.

    A class is listed on the side that takes over two thirds of its images at that router.
    """
    names = [name for name in lab.models if "cifar10" in name]
    specimens = lab.get([Order(name) for name in names])
    for name, s in zip(names, specimens, strict=True):
        profile = Profile.of(s.tree, s.problem.data.preprocessing, s.test)
        picture = draw(Member(s.tree, leaf_shares(s.tree, s.test)), s.problem.data.preprocessing, profile)
        (lab.out / f"{name}.png").write_bytes(picture.png())
    header = ["Model", "Router", "Left", "Right", "Man-made, left / right"]
    print_table(header, (row for specimen in specimens for row in _routers(specimen)))


EXPERIMENTS = {
    each.__name__.replace("_", "-"): each
    for each in (errors, ablations, paths, ensembles, data_size, refinement, timing, hierarchy)
}
