"""The last step of a search: the chosen trees learn the held-out rows too.

The trees in `models/` stay as they were scored, for later trials to be compared with. A taught search
learns its validation rows unasked, and is then tested. With --refit the trees learn the test rows too, so
those in `models/` are tested in their place.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.predictor.storing import store
from ant_nas.search.best import publish_best, save_best
from ant_nas.search.front import refitted_path
from ant_nas.search.policy.selection import frontier_points
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run
from ant_nas.training.refining.refit import Refit, Refitter

log = logging.getLogger(__name__)

_WHOLE = 0.9
"""A refit that took less than this share of its steps is tried again when the run is next resumed."""


def refit_chosen(run: Run, problem: Problem, budget: Budget) -> None:
    """Refit the teacher, and under it `best/` and a frontier's other models, unless that has been done."""
    settings = problem.study.settings
    if not problem.has_refit(settings):
        return
    with run.database.lock():
        members = publish_best(run, settings.ensemble)
    refits = _Refits(run, problem.study, problem.data, problem.data.train)
    if refits.share_of_best() >= _WHOLE:
        members = []
    cheaper = frontier_points(TrialQueue(run).results())[1:] if settings.frontier else []
    points = [each for each in cheaper if refits.share_of_point(each) < _WHOLE]
    if not members and not points:
        return

    budget = budget.less(run.outer.get("closing_seconds", 0.0))
    refits = replace(refits, data=problem.data_for_refit(settings, budget))
    for n, point in enumerate(points):
        refits.refit_point(point, budget.share(1 / (len(points) + len(members) - n)))
    if members:
        refits.refit_best(members, budget)


@dataclass(frozen=True)
class _Refits:
    """The refits of a run's chosen trees: how far each has come, and doing the rest."""

    run: Run
    study: StudyConfig
    data: Dataset
    known: Rows
    """The chosen trees were trained on these."""

    def share_of_best(self) -> float:
        return self._share_done(self.run.folder.best, self.run.outer.get("refit_share", 0.0))

    def share_of_point(self, point: TrialResult) -> float:
        share = self.run.outer.get("refitted_points", {}).get(point.label, 0.0)
        return self._share_done(self.run.folder.root / refitted_path(point), share)

    def refit_best(self, chosen: Sequence[TrialResult], budget: Budget) -> None:
        run = self.run
        refits = [self._refit(each, budget.share(1 / (len(chosen) - n))) for n, each in enumerate(chosen)]
        share = min(each.share for each in refits)
        done = self.share_of_best()
        if not share and not done:
            rows = "all the rows" if self.study.settings.refit else "the validation rows too"
            log.warning(f"No time was left to train on {rows}. The same command again will.")
        with run.database.lock():
            if share > done and run.outer.get("best") == [each.label for each in chosen]:
                save_best(run, [each.member for each in refits], self.data.preprocessing, share)

    def refit_point(self, point: TrialResult, budget: Budget) -> None:
        run = self.run
        try:
            member, share = self._refit(point, budget)
        except InputError:  # The results will say that it is left out.
            return
        with run.database.lock():
            shares = run.outer.get("refitted_points", {})
            if share > self.share_of_point(point):
                store.save(run.folder.root / refitted_path(point), [member], self.data.preprocessing)
                run.outer.set("refitted_points", shares | {point.label: share})

    def _share_done(self, folder: Path, share: float) -> float:
        """A refit on the validation rows is no part of one on all the rows."""
        return 0.0 if self.study.settings.refit and not store.has_seen_all(folder) else share

    def _refit(self, result: TrialResult, budget: Budget) -> Refit:
        (member,), _ = store.load(self.run.folder.model(result.label))
        params = self.run.outer.trials()[result.tree.trial].params
        settings = self.study.plan(self.data, params, result.record.cap).settings
        refitter = Refitter(self.data, self.known, is_full=self.study.settings.refit)
        history = partial(self.run.folder.read_history, result.label)
        return refitter(member, lambda: history().refinements, settings, self.study.settings.seed, budget)
