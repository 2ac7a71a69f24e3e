"""The experiments of Tanno et al. (2019), each with the published figures beside ours.

    python benchmarks/reproduce.py errors ablations --out DIR --mnist MNIST --cifar10 CIFAR --sarcos FILE.mat

Experiments share the trees that they leave in DIR, so a tree is grown once, and a stopped run goes on from
its last check. Without --full, all but ANT-MNIST-C and ANT-SARCOS are reduced to fit 2 cores, as
experiments/lab.py lays down. Data that is not given is downloaded.
"""

from experiments import ablations, data_size, ensembles, errors, hierarchy, paths, refinement, timing
from experiments.lab import DATA_SETS, Lab
from experiments.published import MODELS
from harness import absolute, command_line, print_machine

EXPERIMENTS = {
    module.__name__.rpartition(".")[2].replace("_", "-"): module
    for module in (errors, ablations, paths, ensembles, data_size, refinement, timing, hierarchy)
}

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--full", action="store_true", help="the paper's protocol, which needs a GPU")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), metavar="STUDY")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="trees at a time, which share the cores")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as in a search")
    for name in DATA_SETS:
        parser.add_argument(f"--{name}", type=absolute, metavar="PATH")
    given = parser.parse_args()
    lab = Lab(
        out=given.out,
        paths={name: getattr(given, name) for name in DATA_SETS},
        models=tuple(given.models),
        is_full=given.full,
        device=given.device,
        n_jobs=given.jobs,
        settings=tuple(given.set),
    )
    print_machine()
    for name in given.experiments:
        print(f"\n{EXPERIMENTS[name].__doc__}\n")
        EXPERIMENTS[name].run(lab)
