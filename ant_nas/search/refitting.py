"""The last step of a search on a small table: `best/` learns the validation rows too."""

import logging

from ant_nas.common.budget import Budget
from ant_nas.config.problem import Problem
from ant_nas.predictor import store
from ant_nas.search.best import publish_best, save_best
from ant_nas.search.run.run import Run
from ant_nas.training.refit import n_refit_steps, refit

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 2
"""This is left for writing the results."""
_WHOLE = 0.9
"""A refit that took less than this share of its steps is tried again when the run is next resumed."""


def refit_best(run: Run, problem: Problem, budget: Budget) -> None:
    """The trees in `models/` stay as they were scored, for later trials to be compared with."""
    study = problem.study
    data = problem.data
    if not n_refit_steps(data, study.settings):
        return
    with run.database.lock():
        chosen = publish_best(run, study.settings.ensemble)
    done = run.outer.get("refit_share", 0.0)
    if not chosen or done >= _WHOLE:
        return
    refits = []
    for n, each in enumerate(chosen):
        (member,), _ = store.load(run.folder.model(each.label))
        settings = study.plan(data, run.outer.trials()[each.tree.trial].params).settings
        own = budget.less(_CLOSING_SECONDS).share(1 / (len(chosen) - n))
        refits.append(refit(member, data, settings, study.settings.seed, own))
    share = min(each.share for each in refits)
    if not share and not done:
        log.warning("No time was left to train on the validation rows too. The same command again will.")
    with run.database.lock():
        if share > done and run.outer.get("best") == [each.label for each in chosen]:
            save_best(run, [each.member for each in refits], data.preprocessing, share)
