"""The commands and their flags."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

import ant_nas
from ant_nas.common.durations import parse_duration
from ant_nas.common.errors import hide_passwords

_PRECISIONS = ["float32", "int8"]
_SEARCH_EXAMPLES = """examples:
  ant-nas search --study digits --max-path-macs 10000
  ant-nas search --data mine.csv --target churn --time 5m
  ant-nas search --data photos/ --time 30m --max-path-macs 5000000

The same command again resumes the run."""
_TRIAL_NOTES = """Under ant_nas.nni.OptunaTuner, give it the tuner's options. Under any other tuner,
--time limits this one tree, and its model goes into DIR/<trial id>, or by default into
the trial's own output folder."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {hide_passwords(message)}\nSee: {self.prog} --help\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ant-nas", description=ant_nas.__doc__)
    parser.add_argument("--version", action="version", version=f"ant-nas {ant_nas.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, **options: Any) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", **options
        )

    search = command("search", "grow and tune trees, and save the best", epilog=_SEARCH_EXAMPLES)
    add = _add_search(search)
    add("--cluster", metavar="ADDRESS", help="run the trials on this Dask cluster")

    predict = _with_model(command("predict", "write a model's predictions as CSV"), data=True)
    predict.add_argument("--output", metavar="FILE.csv", help="default: standard output")
    predict.add_argument(
        "--interval", type=float, metavar="0.9", help="for regression, add intervals of this coverage"
    )
    predict.add_argument(
        "--smoothing",
        type=float,
        default=1,
        metavar="N",
        help="for a recording, average over about N windows",
    )
    _add_inference(predict)

    evaluate = _with_model(command("evaluate", "score a model on labelled data"), data=True)
    evaluate.add_argument("--json", action="store_true", help="print JSON")

    explain = _with_model(
        command("explain", "show each input's path, and the cause of each error"), data=True
    )
    explain.add_argument(
        "--row", type=_positive, nargs="+", default=[], metavar="N", help="inputs to show, from 1"
    )
    explain.add_argument(
        "--tree", type=int, default=0, metavar="N", help="which tree of an ensemble; default: 0"
    )
    explain.add_argument("--output", metavar="FILE.csv", help="write a row for every input")

    export = _with_model(command("export", "write a model as C, ONNX or a torch.export program"), data=False)
    export.add_argument("--output", required=True, metavar="FILE.c|.zip|.onnx|.pt2")
    export.add_argument("--precision", choices=_PRECISIONS, help="default: the one it was trained for")
    export.add_argument(
        "--input", choices=["features", "columns"], help="of an ONNX graph; default: features"
    )
    export.add_argument(
        "--exact", action="store_true", help="count numbers that float32 cannot hold from a stated origin"
    )
    export.add_argument(
        "--standard-ops", action="store_true", help="use only ONNX's standard operators, as OpenVINO needs"
    )
    _add_inference(export)

    _add_plugin(_with_run(command("report", "write a run's report.html")))

    dashboard = _with_run(command("dashboard", "open a run in optuna-dashboard"))
    dashboard.add_argument(
        "--port", type=int, default=8080, metavar="N", help="default: 8080; 0 takes a free one"
    )
    dashboard.add_argument(
        "--host", default="127.0.0.1", help="default: 127.0.0.1, which only this machine reaches"
    )

    add = _add_search(command("nni", "run a search as an NNI experiment"))
    add(
        "--port",
        type=int,
        default=8080,
        metavar="N",
        help="of NNI's web UI; default: 8080; 0 takes a free one",
    )
    add(
        "--host", choices=["127.0.0.1", "0.0.0.0"], default="127.0.0.1", help="0.0.0.0 lets anyone run trials"
    )
    _add_search(command("nni-trial", "grow one tree as an NNI trial", epilog=_TRIAL_NOTES), workers=False)
    space = command("nni-space", "print a study's search space in NNI's format")
    space.add_argument("--study", required=True, metavar="NAME|FILE.yaml")
    _add_overrides(space.add_argument)
    _add_plugin(space)

    command("list", "list the studies, search spaces and modules")
    return parser


def _add_search(parser: argparse.ArgumentParser, *, workers: bool = True) -> Callable[..., Any]:
    """Returns the function that adds flags to the last group."""
    add = parser.add_argument_group("what to learn").add_argument
    add(
        "--study",
        metavar="NAME|FILE.yaml",
        help="see `ant-nas list`; default: images, signals or tabular, by the data",
    )
    add("--data", metavar="PATH", help="a table, class folders, .npz, .mat, IDX files or a torchvision root")
    add("--val-data", metavar="PATH", help="default: held out of --data")
    add("--test-data", metavar="PATH", help="default: the test part of --data, or a fifth of it")
    add("--target", nargs="+", action="extend", metavar="COLUMN", help="the columns to predict")
    add("--task", choices=["classification", "regression"], help="default: inferred from the target")
    add("--metric", metavar="NAME", help="what ranks trees, such as balanced_error, f1 or mae; default: nll")
    add("--weight", metavar="COLUMN", help="the column that says how much each row counts")
    add("--class-weight", choices=["balanced"], help="make every class count the same in all")

    add = parser.add_argument_group("signals").add_argument
    add("--window", metavar="2.56s|128", help="what one answer is for, in seconds or samples")
    add(
        "--hop",
        metavar="1.28s|64",
        help="how far apart windows begin; default: half a window, less for clips",
    )
    add("--rate", type=float, metavar="HERTZ", help="default: the data's own, and at most 16000 for audio")

    add = parser.add_argument_group("how to score").add_argument
    add("--group", metavar="COLUMN", help="keep each group in one split; for files, a regular expression")
    if workers:  # An NNI trial is one tree, with no winner to score again.
        add("--folds", type=_positive, metavar="K", help="score the winner's configuration again on K folds")
    add("--refit", action="store_true", default=None, help="after scoring, train the model on all the rows")

    add = parser.add_argument_group("limits").add_argument
    add(
        "--time",
        type=_duration,
        metavar="90s|10m|2h",
        help="wall clock for this invocation, all included; default: the study's",
    )
    add(
        "--trials",
        type=_positive,
        metavar="N",
        help="total for the run; without --time there is no time limit",
    )
    add("--max-path-params", type=_positive, metavar="N", help="cap on every path's parameters")
    add("--max-path-macs", type=_positive, metavar="N", help="cap on every path's multiply-accumulates")
    add("--max-mean-macs", type=_positive, metavar="N", help="cap on their mean; easy inputs exit early")
    add("--max-bytes", metavar="64KB", help="cap on all the constants of the model as C")
    add("--max-ram", metavar="8KB", help="cap on all the working memory of one prediction in C")
    add("--max-terms", type=_positive, metavar="N", help="a readable tree, with so many terms on a path")
    add("--frontier", metavar="macs|n_params|bytes|terms", help="search that cap too, up to the one given")
    add("--precision", choices=_PRECISIONS, help="what to train, score and size for; default: float32")

    add = parser.add_argument_group("where to keep the run").add_argument
    add("--name", help="its name in the database; default: the study's or the data's")
    add("--out", metavar="DIR", help="default: runs/NAME")
    add("--storage", metavar="URL", help="default: $ANT_NAS_STORAGE, or SQLite in DIR/optuna.db")

    add = parser.add_argument_group("how to run").add_argument
    if workers:
        add("--workers", type=_positive, metavar="N", help="default: one for each GPU, or one for the CPU")
    add("--device", default="auto", metavar="auto|cpu|cuda|cuda:0,1|mps", help="default: auto")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--teacher", metavar="auto|none|MODEL", help="what labels synthetic rows; default: auto for a table")
    add("--backbone", metavar="NAME|DIR", help="a pretrained timm model, such as resnet18.a1_in1k")
    _add_overrides(add)
    _add_plugin(parser)
    return add


def _add_overrides(add: Callable[..., Any]) -> None:
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a key of the study file; repeatable")


def _with_model(parser: argparse.ArgumentParser, *, data: bool) -> argparse.ArgumentParser:
    parser.add_argument("model", metavar="MODEL", help="a model's folder, or a run's")
    if data:
        parser.add_argument(
            "--data", required=True, metavar="PATH", help="a table, an image, a recording or a folder"
        )
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="how to read the file, such as data.decimal=comma",
        )
    _add_plugin(parser)
    return parser


def _with_run(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("dir", metavar="DIR", help="a run's folder")
    parser.add_argument(
        "--storage", metavar="URL", help="its database, if that needs a password or has moved"
    )
    return parser


def _add_inference(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inference", choices=["single", "multi"], default="single", help="default: single")


def _add_plugin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE|FILE.py",
        help="code that registers your modules",
    )


def _duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> int:
    digits = text.replace("_", "")
    if not digits.isdecimal() or int(digits) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, got {text!r}")
    return int(digits)
