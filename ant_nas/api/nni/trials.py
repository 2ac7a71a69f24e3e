"""One tree as an NNI trial, and the search space that NNI draws its parameters from."""

import logging
import math
import os
import time as clock
from pathlib import Path
from typing import Any

import torch

from ant_nas.api.model import Model
from ant_nas.api.problem import Overrides, Problem, StudyName, collect_overrides
from ant_nas.api.runs import Request, joined
from ant_nas.integrations.nni import nni_module
from ant_nas.integrations.nni.parameters import listed_parameters
from ant_nas.integrations.nni.spaces import from_nni_parameters, to_nni_space
from ant_nas.integrations.nni.trial import LABEL, report_check, report_result, run_entry
from ant_nas.predictor.scoring import leaf_shares, score
from ant_nas.predictor.store import Member
from ant_nas.search.devices import plan_slots
from ant_nas.search.outcomes import tree_facts
from ant_nas.search.study_file import load_study
from ant_nas.training.budget import Schedule
from ant_nas.training.checkpoint import Snapshot
from ant_nas.training.loop import Fit
from ant_nas.training.pace import Pace
from ant_nas.training.pipeline import Driver, grow_and_refine
from ant_nas.training.seeding import derive

log = logging.getLogger(__name__)


def search_space(*, study: StudyName, set: Overrides = None) -> dict[str, Any]:
    """A study's search space in NNI's format. `set={"space": FILE}` converts another space."""
    return to_nni_space(load_study(os.fspath(study or ""), collect_overrides(set, {})).space)


def run_trial(request: Request, started: float) -> None:
    """Grow the tree that NNI asks for: as part of a run if `OptunaTuner` asks, and on its own otherwise."""
    nni = nni_module()
    parameters = nni.get_next_parameter() if "NNI_PLATFORM" in os.environ else {}
    parameters = listed_parameters() or parameters
    device = torch.device(plan_slots(request.device, 1)[0].device)
    if LABEL in parameters:
        with joined(request, started, n_workers=1) as (problem, run, job):
            run_entry(parameters[LABEL], run, job, problem.data.to(device))
        return
    problem = request.pose()
    deadline = started + request.time if isinstance(request.time, float) else math.inf
    model = _grow(problem, from_nni_parameters(problem.study.space, parameters), device, deadline)
    if request.out is None and "NNI_OUTPUT_DIR" in os.environ:
        folder = Path(os.environ["NNI_OUTPUT_DIR"], "model")
    else:
        folder = Path(request.out or f"runs/{problem.default_name}-nni", nni.get_trial_id())
    model.save(folder)
    log.info(f"Saved the model in {folder}")
    scores = score(model.trees, problem.data.selection, problem.study.settings.inference)
    report_result(scores["nll"], tree_facts(model._members[0], scores))


def _grow(problem: Problem, params: dict[str, Any], device: torch.device, deadline: float) -> Model:
    space, data, effort = problem.study.space, problem.data.to(device), 1.0
    if deadline < math.inf:
        pace = Pace.measure(space.starting_settings(), data)
        deadline -= pace.scoring_seconds(2 * data.n_held_out)
        effort = pace.budget(max(1, deadline - clock.time()), 1).effort
    seed = derive(problem.study.settings.seed, nni_module().get_sequence_id())
    settings = space.configure(params)
    tree = grow_and_refine(settings, data, seed, effort=effort, deadline=deadline, driver=_Reporter()).tree
    return Model([Member(tree, leaf_shares(tree, data.selection))], data.preprocessing)


class _Reporter(Driver):
    """Every trial has the same checks in refinement, so an assessor compares like with like."""

    def on_refinement_check(self, snapshot: Snapshot, fit: Fit, schedule: Schedule) -> None:
        report_check(fit.curve[-1][1])
