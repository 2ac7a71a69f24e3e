"""A search's progress: live on a terminal, and as plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from ant_nas.api.progress_bars import clock_text, status_line
from ant_nas.search.progress import Progress

_QUIET_SECONDS = 30
"""The longest that a log goes without a line."""


@contextmanager
def display() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _PlainLines()
        return
    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:

        def show(progress: Progress) -> None:
            for line in progress.news:
                live.console.print(Text(line))
            total = None if progress.seconds_left is None else progress.seconds + progress.seconds_left
            activities = (Text(f"  {line}", "dim", no_wrap=True) for line in progress.activities)
            bar = ProgressBar(total, progress.seconds, width=60)
            live.update(Group(Text(status_line(progress), "bold"), *activities, bar), refresh=True)

        yield show


class _PlainLines:
    def __init__(self) -> None:
        self._last = 0.0

    def __call__(self, progress: Progress) -> None:
        lines = [f"[{clock_text(progress)}] {line}" for line in progress.news]
        if not lines and progress.seconds - self._last >= _QUIET_SECONDS:
            lines = [f"[{clock_text(progress)}] {'; '.join(progress.activities) or 'waiting for workers'}"]
        if lines:
            print("\n".join(lines), file=sys.stderr, flush=True)
            self._last = progress.seconds
