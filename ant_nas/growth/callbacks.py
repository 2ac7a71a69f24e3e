"""How records, checkpoints and reports follow the fitting of a tree."""

from dataclasses import dataclass

from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.training.loop import TrainingState
from ant_nas.training.schedule import Schedule


@dataclass(frozen=True)
class RefinementStep:
    snapshot: Snapshot
    """What refinement could go on from."""
    state: TrainingState
    schedule: Schedule


class Callback:
    """Told what `fit_tree` does, as it does it. To stop the fitting, raise.

    After a step that was validated, the state's `fresh_nll` is the validation NLL.
    """

    def on_candidate_start(self, proposal: Proposal) -> None:
        pass

    def on_candidate_step(self, proposal: Proposal, state: TrainingState) -> None:
        """Also called, with no step taken yet, while the leaf's features are being computed."""

    def on_candidate_end(self, candidate: Candidate) -> None:
        pass

    def on_decision(self, snapshot: Snapshot) -> None:
        pass

    def on_refinement_step(self, step: RefinementStep) -> None:
        pass
