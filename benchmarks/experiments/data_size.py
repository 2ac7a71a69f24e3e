"""Multi-path test error and parameters on CIFAR-10, against the number of training images.

The paper has only a plot, in which the trees get larger with the data. The validation rows stay the same.
"""

from harness import print_table
from matplotlib.figure import Figure

from ant_nas.predictor.scoring import score
from experiments.lab import Lab, Order
from experiments.published import DATA_SIZES

STUDIES = {
    "ant-cifar10-c": (),
    "all-cnn": ("recipe=paper",),
    "linear": ("recipe=paper", "data.standard=cifar10"),
}


def run(lab: Lab) -> None:
    figure = Figure((9, 3.4), layout="constrained")
    columns = {}
    error_axes, size_axes = figure.subplots(1, 2)
    for study, settings in STUDIES.items():
        specimens = lab.get([Order(study, settings, n_rows=n) for n in DATA_SIZES])
        errors = [100 * score([s.tree], s.test, "multi")["error"] for s in specimens]
        sizes = [sum(p.numel() for p in s.tree.parameters()) for s in specimens]
        error_axes.semilogx(DATA_SIZES, errors, "o-", label=specimens[0].label.replace("`", ""))
        size_axes.loglog(DATA_SIZES, sizes, "o-")
        columns[specimens[0].label] = [f"{e:.1f} with {n:,}" for e, n in zip(errors, sizes, strict=True)]
    error_axes.set(xlabel="training images", ylabel="test error, %")
    size_axes.set(xlabel="training images", ylabel="parameters")
    error_axes.legend()
    figure.savefig(lab.out / "data-size.png")
    print_table(["Images", *columns], zip((f"{n:,}" for n in DATA_SIZES), *columns.values(), strict=True))
