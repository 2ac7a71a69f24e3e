"""One tree as an NNI trial, and the search space that NNI draws its parameters from."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ant_nas.api.fitting import fit_model
from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import joined
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.config.overrides import Overrides, collect_overrides
from ant_nas.config.problem import StudyName, study_before_data
from ant_nas.config.space import Space
from ant_nas.config.study import StudyConfig
from ant_nas.migrations.studies import as_bundled_before
from ant_nas.model.torch_state import derive
from ant_nas.nni.hpo.reporting import LABEL, RefinementReporter, report_result, run_entry
from ant_nas.nni.hpo.spaces import from_nni_parameters, to_nni_space
from ant_nas.nni.imports import nni_module
from ant_nas.nni.manager import listed_parameters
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
    return to_nni_space(study_before_data(study, collect_overrides(set, {})).space)


def run_trial(options: SearchOptions, budget: Budget) -> None:
    """Grow the tree that NNI asks for: as part of a run if `OptunaTuner` asks, and on its own otherwise."""
    nni = nni_module()
    parameters = nni.get_next_parameter() if "NNI_PLATFORM" in os.environ else {}
    parameters = listed_parameters() or parameters
    device = first_device(options.device)
    if LABEL in parameters:
        with joined(options, budget, n_workers=1) as (problem, run, job):
            run_entry(parameters[LABEL], run, job, problem.data.to(device))
        return
    problem = options.problem(on_gpu=device.type == "cuda")
    study = problem.study
    if study.settings.frontier:
        raise InputError(
            "--frontier compares the trees of a search, so it needs `ant-nas nni` or OptunaTuner."
        )
    space, params = _drawn(
        parameters, study_before_data(options.study or study.name, options.overrides()), study
    )
    model, (fitted,) = fit_model(
        problem,
        options.teacher,
        [derive(study.settings.seed, nni.get_sequence_id())],
        # The time in a study file is that of a whole search, so only the command's own limits a trial.
        budget.limited_to(study.settings.time if "time" in options.overrides() else None),
        device,
        recorder=lambda *_: nullcontext([RefinementReporter()]),
        configure=lambda settings: replace(space, settings=settings).configure(params),
    )
    scores = fitted.validation[problem.study.settings.inference]
    if options.out is None and "NNI_OUTPUT_DIR" in os.environ:
        folder = Path(os.environ["NNI_OUTPUT_DIR"], "model")
    else:
        folder = Path(options.out or f"runs/{problem.default_name}-nni", nni.get_trial_id())
    model.save(folder)
    log.info(f"Saved the model in {folder}")
    report_result(fitted.objective, TrialRecord.of_tree(fitted.member, scores))


def _drawn(
    parameters: Mapping[str, Any], offered: StudyConfig, study: StudyConfig
) -> tuple[Space, dict[str, Any]]:
    """Find the space that NNI drew from, which may have been written by an earlier release.

    That is the one that `search_space` gives for any device, and before a teacher is tried.
    """

    def read(offered: StudyConfig) -> tuple[Space, dict[str, Any]]:
        origin = offered.space.origin
        space = Space.parse(origin.content, study.settings, origin.fixed, "the search space")
        return space, from_nni_parameters(space, parameters)

    try:
        return read(offered)
    except InputError:
        with suppress(InputError):
            return read(as_bundled_before(offered))
        raise
