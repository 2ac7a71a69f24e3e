"""One tree as an NNI trial, and the search space that NNI draws its parameters from."""

import logging
import math
import os
import time as clock
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ant_nas.api.growing import taught_data
from ant_nas.api.model import Model
from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import joined
from ant_nas.config.overrides import Overrides, collect_overrides
from ant_nas.config.problem import Problem, StudyName, load_space
from ant_nas.config.space import Space
from ant_nas.growth.fitting import FittedTree, fit_tree
from ant_nas.growth.throughput import Throughput
from ant_nas.model.torch_state import derive
from ant_nas.nni.hpo.reporting import LABEL, RefinementReporter, report_result, run_entry
from ant_nas.nni.hpo.spaces import from_nni_parameters, to_nni_space
from ant_nas.nni.imports import nni_module
from ant_nas.nni.parameters import listed_parameters
from ant_nas.search.run.records import TrialRecord
from ant_nas.search.workers.devices import first_device

log = logging.getLogger(__name__)


def search_space(*, study: StudyName, set: Overrides = None) -> dict[str, Any]:
    """Convert a study's search space to NNI's format.

    Args:
        study: A bundled study's name, or a study file.
        set: Dotted keys of the study and their values. `{"space": FILE}` converts another space.

    Returns:
        What NNI takes as `searchSpace`.

    Example:
        >>> ant_nas.nni.search_space(study="digits")["router"]["_type"]
        'choice'
    """
    return to_nni_space(load_space(study, collect_overrides(set, {})))


def run_trial(options: SearchOptions, started: float) -> None:
    """Grow the tree that NNI asks for: as part of a run if `OptunaTuner` asks, and on its own otherwise."""
    nni = nni_module()
    parameters = nni.get_next_parameter() if "NNI_PLATFORM" in os.environ else {}
    parameters = listed_parameters() or parameters
    device = first_device(options.device)
    if LABEL in parameters:
        with joined(options, started, n_workers=1) as (problem, run, job):
            run_entry(parameters[LABEL], run, job, problem.data.to(device))
        return
    problem = _own_problem(options, device)
    # The time in a study file is that of a whole search, so only the command's own limits a trial.
    limit = problem.study.settings.time if "time" in options.overrides() else None
    deadline = started + (limit or math.inf)
    params = from_nni_parameters(problem.study.space, parameters)
    seconds = problem.study.settings.experimental.teacher_share * max(0.0, deadline - clock.time())
    data = taught_data(problem, options.teacher, seconds if deadline < math.inf else math.inf)
    fitted = _fit(replace(problem, data=data), params, device, deadline)
    scores = fitted.validation[problem.study.settings.inference]
    if options.out is None and "NNI_OUTPUT_DIR" in os.environ:
        folder = Path(os.environ["NNI_OUTPUT_DIR"], "model")
    else:
        folder = Path(options.out or f"runs/{problem.default_name}-nni", nni.get_trial_id())
    Model([fitted.member], problem.data.preprocessing).save(folder)
    log.info(f"Saved the model in {folder}")
    report_result(fitted.objective, TrialRecord.of_tree(fitted.member, scores))


def _own_problem(options: SearchOptions, device: torch.device) -> Problem:
    """With the settings for this trial's device, over the space that `search_space` gives for any."""
    problem = options.search_problem(on_gpu=device.type == "cuda")
    study = problem.study
    origin = load_space(options.study or study.name, options.overrides()).origin
    space = Space.parse(origin.content, study.settings, origin.fixed, "the search space")
    return replace(problem, study=replace(study, space=space))


def _fit(problem: Problem, params: dict[str, Any], device: torch.device, deadline: float) -> FittedTree:
    data = problem.data.to(device)
    effort = 1.0
    if deadline < math.inf:
        throughput = Throughput.measure(problem.study.plan(data), data)
        deadline -= throughput.scoring_seconds(2 * data.n_held_out)
        effort = throughput.budget(max(1, deadline - clock.time()), 1).effort
    seed = derive(problem.study.settings.seed, nni_module().get_sequence_id())
    return fit_tree(
        problem.study.plan(data, params),
        data,
        seed,
        effort=effort,
        deadline=deadline,
        callbacks=[RefinementReporter()],
    )
