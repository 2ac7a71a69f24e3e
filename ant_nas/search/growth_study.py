"""A tree's own Optuna study, in which every candidate is a trial."""

from collections.abc import Callable

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from ant_nas.search.run import NLL
from ant_nas.search.storage import Database
from ant_nas.training.candidates import Candidate, Proposal
from ant_nas.training.history import History
from ant_nas.training.loop import Fit, Watcher
from ant_nas.training.pipeline import Trainer
from ant_nas.training.settings import ACTIONS, MAX_DEPTH, TreeSettings


class GrowthStudy:
    """Growth proposes the trials, so nothing is sampled and nothing is pruned."""

    def __init__(self, database: Database, name: str, settings: TreeSettings) -> None:
        self._storage, self._study = database.storage, database.study(name, [NLL])
        self._id = self._storage.get_study_id_from_name(name)
        self._earlier = {
            (t.params["step"], t.params["action"]): t for t in self._study.get_trials(deepcopy=False)
        }
        growth = settings.growth
        n_steps, depth = 2 * growth.max_leaves * (growth.max_transformers + 1), growth.max_depth
        if settings.grow_from:  # the saved tree may be past this study's limits
            n_steps, depth = 2**MAX_DEPTH, MAX_DEPTH
        self._distributions: dict[str, BaseDistribution] = {
            "step": IntDistribution(0, n_steps),
            "leaf": IntDistribution(1, 2 ** (depth + 1)),
            "action": CategoricalDistribution(ACTIONS),
        }

    def evaluate(self, proposal: Proposal, train: Trainer, tick: Callable[[Fit], None]) -> Candidate:
        """Run a candidate as a trial. After a crash it may be trained again, but is recorded once."""
        trial, earlier = None, self._earlier.get((proposal.step, proposal.action))
        if earlier is None:
            params = {"step": proposal.step, "leaf": proposal.leaf, "action": proposal.action}
            template = optuna.trial.create_trial(
                state=TrialState.RUNNING, params=params, distributions=self._distributions
            )
            trial = optuna.Trial(self._study, self._storage.create_new_trial(self._id, template))
        elif not earlier.state.is_finished():
            self._storage.set_trial_state_values(earlier._trial_id, TrialState.RUNNING)
            trial = optuna.Trial(self._study, earlier._trial_id)
        candidate = train(
            proposal, _Reporter(trial, set(earlier.intermediate_values if earlier else ()), tick)
        )
        if trial and candidate.failure:
            trial.set_user_attr("failure", candidate.failure)
            self._study.tell(trial, state=TrialState.FAIL)
        elif trial:
            self._study.tell(trial, candidate.nll)
        return candidate

    def record(self, history: History) -> None:
        """Finished trials cannot be marked, so the winners go into an attribute of the study."""
        self._study.set_user_attr("chosen", [decision.chosen for decision in history.decisions])


class _Reporter(Watcher):
    def __init__(self, trial: optuna.Trial | None, reported: set[int], tick: Callable[[Fit], None]) -> None:
        self._trial, self._reported, self._tick = trial, reported, tick

    def on_step(self, fit: Fit) -> None:
        self._tick(fit)

    def on_check(self, fit: Fit) -> None:
        self._tick(fit)
        step, nll = fit.curve[-1]
        if self._trial and step not in self._reported:
            self._trial.report(nll, step)
