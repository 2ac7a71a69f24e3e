"""The last step of a search on a small table: `best/` learns the validation rows too."""

import math
import time

from ant_nas.config.problem import Problem
from ant_nas.predictor import store
from ant_nas.search.results import publish_best
from ant_nas.search.run.run import Run
from ant_nas.training.refit import n_refit_steps, refit

_CLOSING_SECONDS = 2


def refit_best(run: Run, problem: Problem, started: float) -> None:
    """The trees in `models/` stay as they were scored, for later trials to be compared with."""
    study = problem.study
    data = problem.data
    if not n_refit_steps(data, study.settings):
        return
    with run.database.lock():
        chosen = publish_best(run, study.settings.ensemble)
    if not chosen or run.outer.get("is_refitted"):
        return
    deadline = started + (study.settings.time or math.inf) - _CLOSING_SECONDS
    members = []
    for n, each in enumerate(chosen):
        (member,), _ = store.load(run.folder.model(each.label))
        settings = study.plan(data, run.outer.trials()[each.tree.trial].params).settings
        own_deadline = time.time() + (deadline - time.time()) / (len(chosen) - n)
        members.append(refit(member, data, settings, study.settings.seed, own_deadline))
    with run.database.lock():
        if run.outer.get("best") == [each.label for each in chosen]:
            store.save(run.folder.best, members, data.preprocessing)
            run.outer.set("is_refitted", True)
