"""Growing one tree, outside a run."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import optuna
from optuna.trial import BaseTrial

from ant_nas.api.fitting import fit_model
from ant_nas.api.model import Model
from ant_nas.api.options import SearchOptions
from ant_nas.api.progress_bars import tree_progress
from ant_nas.api.trials import check_study, check_trial, recorded_in
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.config.overrides import Overrides
from ant_nas.config.problem import StudyName
from ant_nas.data.settings import Task
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import derive, torch_defaults
from ant_nas.search.workers.devices import first_device


def grow(
    *,
    study: StudyName = None,
    data: Any = None,
    val_data: Any = None,
    target: str | Sequence[str] | None = None,
    task: Task | None = None,
    window: int | str | None = None,
    hop: int | str | None = None,
    rate: float | None = None,
    time: float | str | None = None,
    device: str = "auto",
    seed: int | None = None,
    max_path_params: int | None = None,
    max_path_macs: int | None = None,
    max_mean_macs: int | None = None,
    max_bytes: int | str | None = None,
    max_ram: int | str | None = None,
    max_terms: int | None = None,
    precision: Precision | None = None,
    teacher: Any = None,
    backbone: str | os.PathLike[str] | None = None,
    metric: Any = None,
    weight: Any = None,
    class_weight: str | None = None,
    group: str | None = None,
    groups: Any = None,
    refit: bool | None = None,
    set: Overrides = None,
    trial: BaseTrial | None = None,
    progress: bool = False,
) -> Model:
    """Grow and refine one tree in the study's own configuration, or `ensemble.size` trees from as many seeds.

    Nothing is tuned, and only `trial` records anything. No test rows are held out of your data, unless you
    set `split.test`.

    Args:
        study: A bundled study's name, or a study file. By default the one for the kind of data.
        data: A path, a DataFrame, an (inputs, targets) pair or a torch Dataset. By default the study's own.
        val_data: The validation rows, in any such form. By default they are held out of `data`.
        target: The column or columns to predict.
        task: "classification" or "regression". By default it is inferred from the target.
        window: For signals: what one answer is for, as a number of samples or as text such as "2.56s".
        hop: How far apart the windows of a recording begin, in the same form.
        rate: The samples a second. Audio, and a table that has times, are resampled to it.
        time: A limit in seconds, or as text such as "10m". The study's own limit does not apply.
        device: "auto", "cpu", "cuda", "cuda:0,1" or "mps".
        seed: What training's randomness derives from. By default 0.
        max_path_params: A cap on the parameters of every path.
        max_path_macs: A cap on the multiply-accumulates of every path.
        max_mean_macs: A cap on the mean multiply-accumulates of the validation inputs' paths.
        max_bytes: A cap on all the constants of the model as C, in bytes or as text such as "64KB".
        max_ram: A cap on all the working memory of one prediction in C, given in the same way.
        max_terms: For a table: grow a readable tree, with at most so many conditions and terms on a path.
        precision: What the model is trained, scored and sized for: "float32", the default, or "int8".
        teacher: "auto" trains one, "none" does without, and a saved model's folder or a fitted
            object with `predict_proba` or `predict` is your own. By default "auto" for a table only.
        backbone: For images: a pretrained timm model to start from, by its name or its folder.
        metric: What the answers are tuned for and scored by: a name such as "roc_auc", or a scikit-learn
            scorer.
        weight: How much each row counts: a column's name, or a number for each row of `data`.
        class_weight: "balanced" makes every class count the same in all.
        group: What keeps rows in one split: a column's name or, for files, a regular expression whose first
            group is the name.
        groups: A group for each row of `data`, in place of `group`.
        refit: Whether to train the model on the validation rows too, once they have scored it.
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
    options = SearchOptions.among(locals())
    budget = Budget.begin()
    check_study(study)
    if trial is not None:
        check_trial(trial)
    running = trial if isinstance(trial, optuna.Trial) else None  # a fixed or a finished one records nothing
    with tree_progress(progress) as bars, torch_defaults():
        first = first_device(device)
        sized_to = None if trial else budget  # The trees of one study must compare.
        problem = options.tree_problem(on_gpu=first.type == "cuda", budget=sized_to)
        settings = problem.study.settings
        for key in ("second_objective", "frontier"):
            if getattr(settings, key):
                raise InputError(f"{key} compares the trees of a search, so it needs run_search.")
        if settings.folds:
            raise InputError("folds scores the winner of a search again, so it needs run_search.")
        seeds = [derive(settings.seed, n) for n in range(settings.ensemble.size)]
        recorder = partial(recorded_in, running, bars)
        model, _ = fit_model(problem, teacher, seeds, budget.limited_to(settings.time), first, recorder)
        return model
