"""The experiments of Tanno et al. (2019), each with the published figures beside ours.

Experiments share the trees that they leave in --out, so a tree is grown once, and a stopped run goes on from
its last check. Without --full, all but ANT-SARCOS are reduced to fit 2 cores, as lab.py
lays down. Data that is not given is downloaded.
"""

import inspect

from benchmarks.harness import absolute, command_line, machine
from benchmarks.paper.experiments import EXPERIMENTS
from benchmarks.paper.lab import DATA_SETS, Lab
from benchmarks.paper.published import MODELS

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
    print(machine())
    for name in given.experiments:
        print(f"\n{inspect.getdoc(EXPERIMENTS[name])}\n")
        EXPERIMENTS[name](lab)
