"""What the trials of an architecture search report to NNI."""

from ant_nas.growth.callbacks import Callback, RefinementStep
from ant_nas.growth.candidates import Proposal
from ant_nas.nni.imports import nni_module
from ant_nas.training.loop import TrainingState


class LikelihoodReporter(Callback):
    """NNI's strategies all maximise, so the metric is the log-likelihood: minus the validation NLL."""

    def on_candidate_step(self, proposal: Proposal, state: TrainingState) -> None:
        self._report(state)

    def on_refinement_step(self, step: RefinementStep) -> None:
        self._report(step.state)

    def _report(self, state: TrainingState) -> None:
        if state.fresh_nll is not None:
            nni_module().report_intermediate_result(-state.fresh_nll)
