"""TPE and median pruning, which see only trials that had the same budget."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from ant_nas.search.dimensions import Dimension
from ant_nas.search.space import Space
from ant_nas.training.budget import Budget

_N_RANDOM_TRIALS = 4
_PRUNER = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=50)
"""Steps are per cent of refinement. Before that, a tree that is behind often still ends ahead."""


class Tuner:
    def __init__(self, trials: Sequence[FrozenTrial], budget: Budget, n_objectives: int) -> None:
        self._all, self._directions = trials, [StudyDirection.MINIMIZE] * n_objectives
        self._equal = [t for t in trials if t.user_attrs["budget"] == budget.model_dump()]
        self._peers = self._study()

    def propose(self, space: Space, seed: int) -> dict[str, Any]:
        """Each budget begins with the best parameters of the earlier ones, or else the study's own."""
        if not self._equal:
            complete = [trial for trial in self._all if trial.state == TrialState.COMPLETE]
            return min(complete, key=lambda trial: trial.values).params if complete else space.start()
        self._peers.sampler = optuna.samplers.TPESampler(n_startup_trials=_N_RANDOM_TRIALS, seed=seed)
        trial = self._peers.ask()
        return space.draw(lambda dimension: _suggest(trial, dimension))

    def should_prune(self, curve: dict[int, float]) -> bool:
        trial = optuna.trial.create_trial(state=TrialState.RUNNING, intermediate_values=curve)
        return _PRUNER.prune(self._peers, trial)

    def _study(self) -> optuna.Study:
        study = optuna.create_study(directions=self._directions, sampler=optuna.samplers.RandomSampler())
        study.add_trials(
            t for t in self._equal if t.state != TrialState.WAITING and not t.user_attrs.get("cut_short")
        )
        return study


def _suggest(trial: optuna.Trial, dimension: Dimension) -> Any:
    name, d = dimension.name, dimension.distribution
    if isinstance(d, IntDistribution):
        return trial.suggest_int(name, d.low, d.high, step=d.step, log=d.log)
    if isinstance(d, FloatDistribution):
        return trial.suggest_float(name, d.low, d.high, step=d.step, log=d.log)
    assert isinstance(d, CategoricalDistribution)
    return trial.suggest_categorical(name, d.choices)
