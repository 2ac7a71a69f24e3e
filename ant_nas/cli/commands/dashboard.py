"""`ant-nas dashboard`."""

import logging
from argparse import Namespace

from ant_nas.api.runs import opened
from ant_nas.report.dashboard.server import serve

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    if arguments.host not in ("127.0.0.1", "localhost"):
        log.warning(f"The dashboard has no login: whoever reaches {arguments.host} can delete the studies.")
    with opened(arguments.dir, arguments.storage) as search:
        serve(
            search,
            arguments.host,
            arguments.port,
            lambda url: print(f"Open {url} (Ctrl-C stops)", flush=True),
        )
