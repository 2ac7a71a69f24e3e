"""Growing one tree, with no database."""

import math
import time as clock
from collections.abc import Sequence
from typing import Any

import torch

from ant_nas.api.model import Model
from ant_nas.api.problem import Overrides, StudyName, collect_overrides, pose
from ant_nas.common.errors import InputError
from ant_nas.data.settings import Task
from ant_nas.predictor.scoring import leaf_shares
from ant_nas.predictor.store import Member
from ant_nas.search.devices import plan_slots
from ant_nas.training.pace import Pace
from ant_nas.training.pipeline import grow_and_refine
from ant_nas.training.seeding import derive

_TRIAL_SHARE = 0.3
"""Against the clock, the tree is grown as if for a trial of this share; the rest goes to refinement."""


def grow(
    *,
    study: StudyName = None,
    data: Any = None,
    val_data: Any = None,
    target: str | Sequence[str] | None = None,
    task: Task | None = None,
    time: float | str | None = None,
    device: str = "auto",
    seed: int | None = None,
    max_path_params: int | None = None,
    max_path_macs: int | None = None,
    set: Overrides = None,
) -> Model:
    """Grow and refine one tree in the study's own configuration, or `ensemble.size` trees from as many seeds.

    The options are those of `run_search`. Nothing is tuned and nothing is written. A study's own time limit
    does not apply, and no test split is held out of a user's data.
    """
    started = clock.time()
    options = {"data.target": target, "data.task": task, "time": time, "seed": seed}
    overrides = collect_overrides(
        set, options | {"max_path_params": max_path_params, "max_path_macs": max_path_macs}
    )
    place = torch.device(plan_slots(device, 1)[0].device)
    overrides = {"time": None, **overrides}
    problem = pose(study, overrides, data, val_data, hold_out_test=False, on_gpu=place.type == "cuda")
    study_settings, space = problem.study.settings, problem.study.space
    if study_settings.second_objective:
        raise InputError("second_objective compares the trees of a search, so it needs run_search.")
    settings, dataset = space.starting_settings(), problem.data.to(place)
    n_trees, seconds = study_settings.ensemble.size, study_settings.time
    effort, deadline, is_long = 1.0, math.inf, bool(seconds) and settings.refinement.final_factor > 1
    if seconds:
        pace = Pace.measure(settings, dataset)
        deadline = started + seconds - pace.scoring_seconds(2 * dataset.n_held_out)
        effort = pace.budget(seconds / n_trees, _TRIAL_SHARE if is_long else 1).effort
    members = []
    for n in range(n_trees):
        own_deadline = clock.time() + (deadline - clock.time()) / (n_trees - n)
        own_seed = derive(study_settings.seed, n)
        tree = grow_and_refine(
            settings, dataset, own_seed, effort=effort, deadline=own_deadline, final=is_long
        ).tree
        members.append(Member(tree, leaf_shares(tree, dataset.selection)))
    return Model(members, dataset.preprocessing)
