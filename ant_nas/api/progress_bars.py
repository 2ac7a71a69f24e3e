"""Progress from Python. tqdm draws it in a terminal and in a notebook, as it does for Optuna."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from ant_nas.common.durations import format_duration
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.candidates import Proposal
from ant_nas.search.progress import Progress

log = logging.getLogger(__name__)


@contextmanager
def search_progress(is_shown: bool) -> Iterator[Callable[[Progress], None]]:
    """The news is logged, whether there is a bar or not."""
    if not is_shown:
        yield _log_news
        return
    with closing(_bar("starting")) as bar:

        def show(progress: Progress) -> None:
            _log_news(progress)
            for line in progress.news:
                bar.write(line, file=sys.stderr)
            if progress.seconds_left is not None:
                bar.n = progress.seconds / (progress.seconds + progress.seconds_left)
            bar.set_description_str(status_line(progress))

        yield show
        bar.n = bar.total


@contextmanager
def tree_progress(is_shown: bool) -> Iterator[list[Callback]]:
    if not is_shown:
        yield []
        return
    with closing(_bar("starting")) as bar:
        yield [_TreeBar(bar)]
        bar.n = bar.total


def status_line(progress: Progress) -> str:
    trials = f"{progress.n_trials}" + (f" of {progress.max_trials}" if progress.max_trials else "")
    best = "" if progress.best_nll is None else f" · best validation NLL {progress.best_nll:.4f}"
    return f"{clock_text(progress)} · trials done: {trials}{best}"


def clock_text(progress: Progress) -> str:
    left = "" if progress.seconds_left is None else f", {format_duration(progress.seconds_left)} left"
    return format_duration(progress.seconds) + left


class _TreeBar(Callback):
    """How long growth will take is not known, so only refinement fills the bar."""

    def __init__(self, bar: Any) -> None:
        self._bar = bar

    def on_candidate_start(self, proposal: Proposal) -> None:
        self._bar.n = 0
        self._bar.set_description_str(
            f"growing: step {proposal.step}, {proposal.name} at leaf {proposal.leaf}"
        )

    def on_refinement_step(self, step: RefinementStep) -> None:
        if step.state.fresh_nll is not None:
            self._bar.n = min(1, step.state.progress)
            self._bar.set_description_str(f"refining: validation NLL {step.state.best_nll:.4f}")


def _bar(description: str) -> Any:
    from tqdm.auto import tqdm  # type: ignore[import-untyped]

    return tqdm(desc=description, total=1, bar_format="{percentage:3.0f}%|{bar}| {desc}")


def _log_news(progress: Progress) -> None:
    for line in progress.news:
        log.info(line)
