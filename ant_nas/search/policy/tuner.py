"""TPE and median pruning, which see only trials that had the same allowance."""

import copy
from collections.abc import Container, Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import BaseTrial, FrozenTrial, TrialState

from ant_nas.config.dimensions import Dimension
from ant_nas.config.space import Space
from ant_nas.growth.callbacks import RefinementStep
from ant_nas.growth.throughput import Allowance
from ant_nas.search.run.queue import QueuedTrial

_N_RANDOM_TRIALS = 4
"""Optuna's ten would be all the trials that a short search has."""
_PRUNER = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=50)
"""Steps are per cent of refinement. Before that, a tree that is behind often still ends ahead."""


class Tuner:
    def __init__(self, trials: Sequence[QueuedTrial], allowance: Allowance, n_objectives: int) -> None:
        self._all = [entry.trial for entry in trials]
        self._comparable = [entry for entry in trials if entry.record.budget == allowance]
        self._directions = [StudyDirection.MINIMIZE] * n_objectives
        self._peers = self._study()

    def propose(self, space: Space, seed: int) -> dict[str, Any]:
        """Return a new trial's parameters: first the space's portfolio of known ones, and then TPE's.

        A new allowance begins with the best parameters of the earlier ones, in place of the study's own.
        """
        complete = [trial for trial in self._all if trial.state == TrialState.COMPLETE]
        if complete and not self._comparable:
            return min(complete, key=lambda trial: trial.values).params
        start, *variants = space.portfolio()
        if not self._comparable:
            return start
        tried = [entry.trial.params for entry in self._comparable]
        if untried := [params for params in variants if params not in tried]:
            return untried[0]
        self._peers.sampler = optuna.samplers.TPESampler(n_startup_trials=_N_RANDOM_TRIALS, seed=seed)
        trial = self._peers.ask()
        return space.draw(lambda dimension: suggest_value(trial, dimension))

    def should_prune(self, curve: dict[int, float]) -> bool:
        trial = optuna.trial.create_trial(state=TrialState.RUNNING, intermediate_values=curve)
        return _PRUNER.prune(self._peers, trial)

    def _study(self) -> optuna.Study:
        peers = [
            entry.trial
            for entry in self._comparable
            if entry.state != TrialState.WAITING and not entry.record.cut_short
        ]
        return optuna.create_study(
            storage=_StorageWithPeers(peers),
            directions=self._directions,
            sampler=optuna.samplers.RandomSampler(),
        )


class _StorageWithPeers(optuna.storages.InMemoryStorage):
    """Shows trials without storing them. `Study.add_trials` would copy each deeply, for every new trial."""

    def __init__(self, peers: Sequence[FrozenTrial]) -> None:
        super().__init__()
        self._peers = [copy.copy(peer) for peer in peers]
        for number, peer in enumerate(self._peers, start=1):  # 0 is the trial that is being drawn
            peer.number = number

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        peers = [peer for peer in self._peers if states is None or peer.state in states]
        return super().get_all_trials(study_id, deepcopy, states) + (
            copy.deepcopy(peers) if deepcopy else peers
        )


def percent_done(step: RefinementStep) -> int:
    """Optuna's steps are per cent of the refinement, so that all trials' curves line up."""
    return 100 * step.schedule.n_checks_due(step.state.progress) // step.schedule.n_checks


def suggest_value(trial: BaseTrial, dimension: Dimension) -> Any:
    name = dimension.name
    d = dimension.distribution
    if isinstance(d, IntDistribution):
        return trial.suggest_int(name, d.low, d.high, step=d.step, log=d.log)
    if isinstance(d, FloatDistribution):
        return trial.suggest_float(name, d.low, d.high, step=d.step, log=d.log)
    assert isinstance(d, CategoricalDistribution)
    return trial.suggest_categorical(name, d.choices)
