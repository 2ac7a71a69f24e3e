"""A tree's own Optuna study, in which every candidate is a trial."""

from functools import cached_property

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from ant_nas.growth.actions import ACTIONS
from ant_nas.growth.callbacks import Callback
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.settings import MAX_DEPTH, TreeSettings
from ant_nas.search.run.database import Database
from ant_nas.search.run.stored_study import NLL, StoredStudy
from ant_nas.training.loop import TrainingState

_CANDIDATE = "candidate"
"""The attribute that names a candidate for which the parameter `action` does not suffice."""


class GrowthStudy(Callback):
    """Growth proposes the trials, so nothing is sampled and nothing is pruned.

    After a crash a candidate may be trained again, but it is recorded once.
    """

    def __init__(self, database: Database, name: str, settings: TreeSettings) -> None:
        self._database = database
        self._name = name
        self._settings = settings
        self._trial: optuna.Trial | None = None
        self._reported_steps: set[int] = set()

    def on_candidate_start(self, proposal: Proposal) -> None:
        frozen = self._earlier.get((proposal.step, proposal.name))
        if frozen and frozen.state.is_finished():
            self._trial = None
            return
        frozen = frozen or self._stored.add(self._template(proposal))
        trial_id = self._stored.trial_id(frozen)
        if frozen.state == TrialState.WAITING:
            self._database.storage.set_trial_state_values(trial_id, TrialState.RUNNING)
        self._trial = optuna.Trial(self._stored.study, trial_id)
        self._reported_steps = set(frozen.intermediate_values)

    def on_candidate_step(self, proposal: Proposal, state: TrainingState) -> None:
        if self._trial and state.fresh_nll is not None and state.n_steps not in self._reported_steps:
            self._trial.report(state.fresh_nll, state.n_steps)

    def on_candidate_end(self, candidate: Candidate) -> None:
        if self._trial and candidate.failure:
            self._trial.set_user_attr("failure", candidate.failure)
            self._stored.study.tell(self._trial, state=TrialState.FAIL)
        elif self._trial:
            self._stored.study.tell(self._trial, candidate.nll)

    def on_decision(self, snapshot: Snapshot) -> None:
        """Finished trials cannot be marked, so the winners go into an attribute of the study."""
        self._stored.study.set_user_attr(
            "chosen", [decision.winner.name for decision in snapshot.history.decisions]
        )

    @cached_property
    def _stored(self) -> StoredStudy:
        """Made on first use, because a tree that is only refined has no candidates."""
        return StoredStudy.create(self._database, self._name, [NLL])

    @cached_property
    def _earlier(self) -> dict[tuple[int, str], FrozenTrial]:
        return {
            (trial.params["step"], trial.user_attrs.get(_CANDIDATE) or trial.params["action"]): trial
            for trial in self._stored.trials()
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
