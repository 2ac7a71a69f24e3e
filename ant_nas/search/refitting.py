"""The last step of a taught search: the chosen trees learn the held-out rows too.

The trees in `models/` stay as they were scored, for later trials to be compared with.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.predictor import store
from ant_nas.search.best import publish_best, save_best
from ant_nas.search.front import refitted_path
from ant_nas.search.policy.selection import frontier_points
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run
from ant_nas.teaching.teach import retaught
from ant_nas.training.refit import Refit, n_refit_steps, refit

log = logging.getLogger(__name__)

_WHOLE = 0.9
"""A refit that took less than this share of its steps is tried again when the run is next resumed."""


def refit_chosen(run: Run, problem: Problem, budget: Budget) -> None:
    """Refit the teacher, and under it `best/` and a frontier's other models, unless that has been done."""
    settings = problem.study.settings
    if not n_refit_steps(problem.data, settings):
        return
    with run.database.lock():
        members = publish_best(run, settings.ensemble)
    if run.outer.get("refit_share", 0.0) >= _WHOLE:
        members = []
    points = _due_points(run) if settings.frontier else []
    if not members and not points:
        return

    budget = budget.less(run.outer.get("closing_seconds", 0.0))
    data = retaught(problem.data, problem.teacher, settings, settings.seed, budget)
    refitter = _Refitter(run, problem.study, data)
    for n, point in enumerate(points):
        refitter.refit_point(point, budget.share(1 / (len(points) + len(members) - n)))
    if members:
        refitter.refit_best(members, budget)


def _due_points(run: Run) -> list[TrialResult]:
    shares = run.outer.get("refitted_points", {})
    cheaper = frontier_points(TrialQueue(run).results())[1:]
    return [each for each in cheaper if shares.get(each.label, 0) < _WHOLE]


@dataclass(frozen=True)
class _Refitter:
    run: Run
    study: StudyConfig
    data: Dataset

    def refit_best(self, chosen: Sequence[TrialResult], budget: Budget) -> None:
        run = self.run
        refits = [self._refit(each, budget.share(1 / (len(chosen) - n))) for n, each in enumerate(chosen)]
        share = min(each.share for each in refits)
        done = run.outer.get("refit_share", 0.0)
        if not share and not done:
            log.warning("No time was left to train on the validation rows too. The same command again will.")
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
            if share > shares.get(point.label, 0):
                store.save(run.folder.root / refitted_path(point), [member], self.data.preprocessing)
                run.outer.set("refitted_points", shares | {point.label: share})

    def _refit(self, result: TrialResult, budget: Budget) -> Refit:
        (member,), _ = store.load(self.run.folder.model(result.label))
        params = self.run.outer.trials()[result.tree.trial].params
        settings = self.study.plan(self.data, params, result.record.cap).settings
        return refit(member, self.data, settings, self.study.settings.seed, budget)
