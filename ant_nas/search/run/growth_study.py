"""A tree's own Optuna study, in which every candidate is a trial."""

import copy
import math
import time
from datetime import datetime
from functools import cached_property
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from ant_nas.growth.actions import ACTIONS
from ant_nas.growth.callbacks import Callback
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.settings import MAX_DEPTH, TreeSettings
from ant_nas.search.run.stored_study import NLL, create_study
from ant_nas.training.loop import TrainingState

_CANDIDATE = "candidate"
"""The attribute that names a candidate for which the parameter `action` does not suffice."""
_LIVE_SECONDS = 1.0
"""A candidate that ends sooner is stored whole, in one transaction. On SQLite each keeps out all workers."""


class GrowthStudy(Callback):
    """Growth proposes the trials, so nothing is sampled and nothing is pruned.

    After a crash a candidate may be trained again, but it is recorded once.
    """

    def __init__(self, storage: BaseStorage, name: str, settings: TreeSettings) -> None:
        self._storage = storage
        self._name = name
        self._settings = settings
        self._trial: FrozenTrial | None = None
        self._trial_id: int | None = None
        self._started = 0.0

    def on_candidate_start(self, proposal: Proposal) -> None:
        self._started = time.monotonic()
        self._trial_id = None
        earlier = self._earlier.get((proposal.step, proposal.name))
        if earlier is None:
            self._trial = self._template(proposal)
        elif earlier.state.is_finished():
            self._trial = None
        else:
            self._trial = copy.deepcopy(earlier)
            self._trial_id = self._storage.get_trial_id_from_study_id_trial_number(
                self._study_id, earlier.number
            )
            self._storage.set_trial_state_values(self._trial_id, TrialState.RUNNING)

    def on_candidate_step(self, proposal: Proposal, state: TrainingState) -> None:
        if self._trial is None:
            return
        if state.fresh_nll is not None and state.n_steps not in self._trial.intermediate_values:
            self._trial.intermediate_values[state.n_steps] = state.fresh_nll
            if self._trial_id is not None:
                self._storage.set_trial_intermediate_value(self._trial_id, state.n_steps, state.fresh_nll)
        if self._trial_id is None and time.monotonic() - self._started > _LIVE_SECONDS:
            self._trial_id = self._storage.create_new_trial(self._study_id, self._trial)

    def on_candidate_end(self, candidate: Candidate) -> None:
        if candidate.failure or math.isnan(candidate.nll):
            self._finish(TrialState.FAIL, None, {"failure": candidate.failure})
        else:
            self._finish(TrialState.COMPLETE, [candidate.nll], {})

    def on_decision(self, snapshot: Snapshot) -> None:
        """Finished trials cannot be marked, so the winners go into an attribute of the study."""
        winners = [decision.winner.name for decision in snapshot.history.decisions]
        self._storage.set_study_user_attr(self._study_id, "chosen", winners)

    def abandon(self) -> None:
        """Fail the candidate under way, if nobody will go on with the tree."""
        self._finish(TrialState.FAIL, None, {})

    def _finish(self, state: TrialState, values: list[float] | None, attributes: dict[str, Any]) -> None:
        trial = self._trial
        self._trial = None
        if trial is None:
            return
        if self._trial_id is None:
            trial.state = state
            trial.values = values
            trial.user_attrs.update(attributes)
            trial.datetime_complete = datetime.now()
            self._storage.create_new_trial(self._study_id, trial)
            return
        for key, value in attributes.items():
            self._storage.set_trial_user_attr(self._trial_id, key, value)
        self._storage.set_trial_state_values(self._trial_id, state, values)

    @cached_property
    def _study_id(self) -> int:
        """Made on first use, because a tree that is only refined has no candidates."""
        return create_study(self._storage, self._name, [NLL])

    @cached_property
    def _earlier(self) -> dict[tuple[int, str], FrozenTrial]:
        return {
            (trial.params["step"], trial.user_attrs.get(_CANDIDATE) or trial.params["action"]): trial
            for trial in self._storage.get_all_trials(self._study_id, deepcopy=False)
        }

    @cached_property
    def _actions(self) -> CategoricalDistribution:
        """Optuna fixes a study's choices with its first trial, which may be older than some actions."""
        for trial in self._earlier.values():
            if isinstance(choices := trial.distributions.get("action"), CategoricalDistribution):
                return choices
        return CategoricalDistribution(list(ACTIONS))

    def _template(self, proposal: Proposal) -> FrozenTrial:
        growth = self._settings.growth
        n_steps = 2 * growth.max_leaves * (growth.max_transformers + 1)
        depth = growth.max_depth
        if self._settings.grow_from:  # the saved tree may be past this study's limits
            n_steps = 2**MAX_DEPTH
            depth = MAX_DEPTH
        params: dict[str, int | str] = {"step": proposal.step, "leaf": proposal.leaf}
        distributions: dict[str, BaseDistribution] = {
            "step": IntDistribution(0, max(n_steps, proposal.step)),
            "leaf": IntDistribution(1, max(2 ** (depth + 1), proposal.leaf)),
        }
        if proposal.action.name in self._actions.choices:
            params["action"] = proposal.action.name
            distributions["action"] = self._actions
        attributes = {} if params.get("action") == proposal.name else {_CANDIDATE: proposal.name}
        return optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=distributions, user_attrs=attributes
        )
