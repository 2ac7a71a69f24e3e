"""Growing a tree inside a trial of the user's own Optuna study."""

import itertools
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.study import StudyDirection
from optuna.trial import BaseTrial

from ant_nas.common.errors import InputError
from ant_nas.config.dimensions import Dimension
from ant_nas.config.nesting import flatten
from ant_nas.config.overrides import Overrides, collect_overrides
from ant_nas.config.problem import study_before_data
from ant_nas.data.dataset import Dataset
from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.fitting import FittedTree
from ant_nas.growth.plan import Plan
from ant_nas.report.dashboard.notes import add_text_note
from ant_nas.search.policy.tuner import percent_done, suggest_value
from ant_nas.search.run.database import has_study
from ant_nas.search.run.growth_study import GrowthStudy
from ant_nas.search.workers.devices import means_cuda
from ant_nas.training.failures import describe_failure

log = logging.getLogger(__name__)

_GROWTH_STUDIES = "growth_studies"
"""The trial's attribute that names the study of each tree that was grown in it."""
_STEPS_A_PHASE = 100
"""A tree reports its first so many growth decisions, and then each per cent of refinement as one step."""


def suggest(
    trial: BaseTrial, *, study: str | os.PathLike[str], device: str = "auto", set: Overrides = None
) -> dict[str, Any]:
    """Draw a tree's settings from a study's search space, as parameters of a trial of your own.

    Args:
        trial: The trial that Optuna gave your objective, or a finished one for the settings that it had.
        study: A bundled study's name, such as "tabular" or "images", or a study file.
        device: Where the tree will be grown. Some spaces are larger on a CUDA device.
        set: Dotted keys of the study and their values. They are held fixed, and are part of the answer.

    Returns:
        Dotted keys and their values, for `set` in a call of `grow` with the same study.

    Example:
        >>> import optuna
        >>> trial = optuna.create_study().ask()
        >>> settings = ant_nas.suggest(trial, study="tabular")
        >>> settings["modules.root.name"] == trial.params["root"]
        True
    """
    check_trial(trial)
    check_study(study)
    overrides = collect_overrides(set, {})
    space = study_before_data(study, overrides, on_gpu=means_cuda(device)).space
    drawn = {}

    def choose(dimension: Dimension) -> Any:
        drawn[dimension.key] = suggest_value(trial, dimension)
        return drawn[dimension.key]

    space.draw(choose)
    return flatten(overrides) | {key: value for key, value in overrides.items() if value == {}} | drawn


def check_study(study: Any) -> None:
    if isinstance(study, optuna.Study):
        raise InputError(
            "study names an ant-nas study, such as 'tabular' or a .yaml file, and got an optuna.Study. "
            "To grow trees in that, call ant_nas.suggest(trial, study=...) and "
            "ant_nas.grow(..., trial=trial) in your objective. "
            "Or give run_search your sampler=, pruner= and callbacks=, and read result.study."
        )
    if not isinstance(study, str | os.PathLike | None):
        raise InputError(f"study: got {type(study).__name__}. Give a bundled study's name or a .yaml file.")


def check_trial(trial: Any) -> None:
    if not isinstance(trial, BaseTrial):
        raise InputError(
            f"trial: got {type(trial).__name__}. Give the trial that Optuna passes to your objective."
        )


@contextmanager
def recorded_in(
    trial: optuna.Trial | None, others: list[Callback], plan: Plan, data: Dataset
) -> Iterator[list[Callback]]:
    """Give the callbacks for one tree. When the block ends, the trial's note shows the tree as it then is."""
    if trial is None:
        yield others
        return
    earlier = trial.user_attrs.get(_GROWTH_STUDIES, [])
    name = _free_name(trial)
    trial.set_user_attr(_GROWTH_STUDIES, [*earlier, name])
    growth_study = GrowthStudy(trial.storage, name, plan.settings)
    reporter = _Reporter(trial, first_step=2 * _STEPS_A_PHASE * len(earlier))
    try:
        yield [*others, growth_study, reporter]
    finally:
        growth_study.abandon()
        if reporter.snapshot:
            fitted = FittedTree(reporter.snapshot.tree, reporter.snapshot.history, data.selection)
            try:
                add_text_note(trial, name, fitted, data)
            except Exception as error:
                log.warning(f"Trial {trial.number} goes on without its note: {describe_failure(error)}")


def _free_name(trial: optuna.Trial) -> str:
    """A trial may grow several trees, and a study that was deleted leaves its growth studies behind."""
    stem = f"{trial.study.study_name}/growth/{trial.number}"
    names = (f"{stem}-{n}" if n else stem for n in itertools.count())
    return next(name for name in names if not has_study(trial.storage, name))


class _Reporter(Callback):
    snapshot: Snapshot | None = None

    def __init__(self, trial: optuna.Trial, first_step: int) -> None:
        self._trial = trial
        self._first_step = first_step
        self._last_step = 0

    def on_decision(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        decisions = snapshot.history.decisions
        if len(decisions) <= _STEPS_A_PHASE:
            self._report(len(decisions), decisions[-1].winner.nll)

    def on_refinement_step(self, step: RefinementStep) -> None:
        self.snapshot = step.snapshot
        self._report(_STEPS_A_PHASE + percent_done(step), step.state.fresh_nll)

    def _report(self, step: int, nll: float | None) -> None:
        """A pruner takes the study's direction for the curve's. With several objectives there is none."""
        directions = self._trial.study.directions
        if nll is None or step <= self._last_step or len(directions) > 1:
            return
        self._last_step = step
        self._trial.report(-nll if directions[0] == StudyDirection.MAXIMIZE else nll, self._first_step + step)
        if self._trial.should_prune():
            raise optuna.TrialPruned(f"The validation NLL was {nll:.4f} at step {self._first_step + step}.")
