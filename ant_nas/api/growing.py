"""Growing one tree, outside a run."""

import math
import os
import time as clock
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import optuna
from optuna.trial import BaseTrial

from ant_nas.api.model import Model
from ant_nas.api.options import SearchOptions
from ant_nas.api.progress_bars import tree_progress
from ant_nas.api.teachers import teacher_seconds, users_model, wants_teacher
from ant_nas.api.trials import check_study, check_trial, recorded_in
from ant_nas.common.errors import InputError
from ant_nas.config.overrides import Overrides
from ant_nas.config.problem import Problem, StudyName
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.growth.callbacks import Callback
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.teaching import taught, teach
from ant_nas.growth.throughput import Throughput
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import derive, torch_defaults
from ant_nas.search.workers.devices import first_device
from ant_nas.training.refit import n_refit_steps, refit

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
    max_mean_macs: int | None = None,
    max_bytes: int | str | None = None,
    precision: Precision | None = None,
    teacher: Any = None,
    backbone: str | os.PathLike[str] | None = None,
    metric: Any = None,
    weight: Any = None,
    class_weight: str | None = None,
    set: Overrides = None,
    trial: BaseTrial | None = None,
    progress: bool = False,
) -> Model:
    """Grow and refine one tree in the study's own configuration, or `ensemble.size` trees from as many seeds.

    Nothing is tuned, and only `trial` records anything. No test rows are held out of your data, unless you
    set `split.test`.

    Args:
        study: A bundled study's name, or a study file. By default "images" or "tabular", as suits the data.
        data: A path, a DataFrame, an (inputs, targets) pair or a torch Dataset. By default the study's own.
        val_data: The validation rows, in any such form. By default they are held out of `data`.
        target: The column or columns to predict.
        task: "classification" or "regression". By default it is inferred from the target.
        time: A limit in seconds, or as text such as "10m". The study's own limit does not apply.
        device: "auto", "cpu", "cuda", "cuda:0,1" or "mps".
        seed: What training's randomness derives from. By default 0.
        max_path_params: A cap on the parameters of every path.
        max_path_macs: A cap on the multiply-accumulates of every path.
        max_mean_macs: A cap on the mean multiply-accumulates of the validation inputs' paths.
        max_bytes: A cap on all the constants of the model as C, in bytes or as text such as "64KB".
        precision: What the model is trained, scored and sized for: "float32", the default, or "int8".
        teacher: "auto" trains one, "none" does without, and a saved model's folder or a fitted
            object with `predict_proba` or `predict` is your own. By default "auto" for a table only.
        backbone: For images: a pretrained timm model to start from, by its name or its folder.
        metric: What ranks trees in place of the NLL: a name such as "roc_auc", or a scikit-learn scorer.
        weight: How much each row counts: a column's name, or a number for each row of `data`.
        class_weight: "balanced" makes every class count the same in all.
        set: Dotted keys of the study and their values, as a mapping or as "KEY=VALUE" strings.
        trial: A trial of your own Optuna study. It gets the validation NLL as the tree grows and is refined,
            and a note with the tree. The candidates become trials of a linked study in the same storage.
        progress: Whether to show a progress bar, in a terminal or a notebook.

    Returns:
        The model.

    Raises:
        InputError: An option or the data cannot be used.
        optuna.TrialPruned: The pruner of `trial`'s study has stopped the tree.

    Example:
        >>> model = ant_nas.grow(data=wine, target="target", max_path_params=500)
        >>> model.costs["n_params"]["max_path"] <= 500
        True
    """
    given = dict(locals())
    started = clock.time()
    del given["trial"], given["progress"]
    check_study(study)
    if trial is not None:
        check_trial(trial)
    running = trial if isinstance(trial, optuna.Trial) else None  # a fixed or a finished one records nothing
    with ExitStack() as stack:
        callbacks = [stack.enter_context(tree_progress())] if progress else []
        return _grow(SearchOptions(**given), started, running, callbacks)


def taught_data(problem: Problem, teacher: Any, seconds: float) -> Dataset:
    """The data with its teacher's rows, if it has a teacher. Outside a run, nothing keeps that teacher."""
    if not wants_teacher(problem):
        return problem.data
    study = problem.study
    model = users_model(problem, teacher)
    teaching = teach(study.space.starting_settings(), problem.data, model, study.settings.seed, seconds)
    return taught(problem.data, teaching)


@torch_defaults()
def _grow(
    options: SearchOptions, started: float, trial: optuna.Trial | None, callbacks: Sequence[Callback]
) -> Model:
    device = first_device(options.device)
    problem = options.tree_problem(on_gpu=device.type == "cuda")
    study = problem.study.settings
    if study.second_objective:
        raise InputError("second_objective compares the trees of a search, so it needs run_search.")
    data = taught_data(problem, options.teacher, teacher_seconds(study, started)).to(device)
    plan = problem.study.plan(data)
    settings = plan.settings
    n_trees = study.ensemble.size
    is_long = bool(study.time) and settings.refinement.final_factor > 1
    effort = 1.0
    deadline = math.inf
    refit_seconds = 0.0
    if study.time:
        throughput = Throughput.measure(plan, data, started + study.time)
        deadline = started + study.time - throughput.scoring_seconds(2 * data.n_held_out)
        refit_seconds = throughput.refit_seconds(data, study.time / n_trees)
        seconds = study.time * (1 - study.experimental.teacher_share if data.synthetic else 1)
        effort = throughput.budget(seconds / n_trees, _TRIAL_SHARE if is_long else 1).effort
    members = []
    for n in range(n_trees):
        own_deadline = clock.time() + (deadline - clock.time()) / (n_trees - n)
        seed = derive(study.seed, n)
        with recorded_in(trial, settings, data) as recorders:
            fitted = fit_tree(
                plan,
                data,
                seed,
                effort=effort,
                deadline=own_deadline - refit_seconds,
                final=is_long,
                callbacks=[*callbacks, *recorders],
            )
        member = fitted.member
        if n_refit_steps(data, settings):
            member = refit(member, data, settings, seed, own_deadline)
        members.append(member)
    return Model(members, data.preprocessing)
