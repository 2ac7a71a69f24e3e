"""`ant-nas report`."""

from argparse import Namespace

from ant_nas.api.runs import opened
from ant_nas.report.html import write_report


def run(arguments: Namespace) -> None:
    with opened(arguments.dir, arguments.storage) as search:
        print(f"Wrote {write_report(search)}")
