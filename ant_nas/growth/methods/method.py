"""What growth asks of a method. `descent.py` and `solving.py` each have one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ant_nas.common.budget import Budget
from ant_nas.data.dataset import Dataset
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.plan import Plan
from ant_nas.model.nodes import NodePath
from ant_nas.model.tree import Tree
from ant_nas.training.loop import TrainingState
from ant_nas.training.refining.refinement import Refinement
from ant_nas.training.schedule import Schedule

AfterStep = Callable[[TrainingState], None]


@dataclass
class Method(ABC):
    """It serves one tree, and keeps nothing that it could not compute again from that."""

    tree: Tree
    data: Dataset
    plan: Plan
    seed: int
    schedule: Schedule
    """This is every candidate's."""

    @abstractmethod
    def evaluate(self, proposal: Proposal, after_step: AfterStep, budget: Budget) -> Candidate:
        """Fit one candidate, and score the whole tree with it. The tree itself does not change."""

    @abstractmethod
    def move_on(self, queue: Sequence[NodePath]) -> Sequence[NodePath]:
        """Take note that a step is over, and return those of the waiting leaves to visit, in order."""

    @abstractmethod
    def refine(
        self, schedule: Schedule, budget: Budget, after_step: AfterStep, state: TrainingState | None
    ) -> Refinement:
        """Fit all of the grown tree together, and leave it as it is shipped. Go on from `state`, if given."""
