"""Searches on a table of the catalog, under limits that the command line gives."""

import argparse
import shutil
from pathlib import Path
from typing import Any

from harness import search

from tabular.catalog import Table


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--time", default="3m", help="the limit of each search")
    parser.add_argument("--trials", type=int, help="in place of --time, so that a busy machine bends nothing")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for each search")


def limited_search(
    table: Table, file: Path, seed: int, folder: Path, arguments: argparse.Namespace, *flags: object
) -> dict[str, Any]:
    """The `result.json` of a new search in `folder`."""
    settings = [word for setting in [*table.settings(seed), *arguments.set] for word in ("--set", setting)]
    limit = ("--trials", arguments.trials) if arguments.trials else ("--time", arguments.time)
    shutil.rmtree(folder, ignore_errors=True)  # a search that was stopped would get its time twice
    return search(folder, "--data", file, "--seed", seed, *limit, *settings, *flags)[0]
