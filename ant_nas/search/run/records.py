"""The attributes of a search's trials, typed. Their names in the database are part of the stored format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from pydantic import ConfigDict

from ant_nas.common.schema import Schema
from ant_nas.growth.throughput import Allowance
from ant_nas.model.costs import MEASURES
from ant_nas.predictor.scoring.metrics import Scores
from ant_nas.predictor.storing.serialization import Member

Kind = Literal["trial", "round", "final"]
"""A trial of the outer study, a brief refinement that only runs of format 2 have, or a winner's long one."""


class TreeKey(NamedTuple):
    """A tree, through all its refinements."""

    trial: int
    repeat: int = 0
    """Above 0 for the trial's configuration grown again from another seed."""

    def __str__(self) -> str:
        return f"{self.trial}-seed-{self.repeat}" if self.repeat else str(self.trial)


class Timing(Schema):
    """What the planner needs to know to size a final refinement of a tree."""

    step_seconds: float
    final_steps: int


class TrialRecord(Schema):
    """The cost of the costliest path is among the extra attributes, under each measure's own name."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=True)

    # From when the trial is queued:
    budget: Allowance = Allowance()
    seed: int = 0
    tree: TreeKey | None = None
    """Which tree a final refinement is of."""
    cap: int | None = None
    """In a frontier, this is its rung. It is compared only with the others there."""
    parent: str | None = None
    """This is the label of the finished tree whose weights it starts from."""

    # From when it runs:
    settings: dict[str, Any] | None = None
    """These really ran, after a cap or a teacher has had its say in the parameters."""

    # From when it ends:
    finished: float | None = None
    """The time, in seconds since 1970."""
    seconds: float | None = None
    failure: str | None = None
    stopped: str | None = None

    # If it is complete:
    val_nll: float | None = None
    """A trial of the first release has it only as its value."""
    val_error: float | None = None
    val_mse: float | None = None
    leaves: int = 0
    depth: int = 0
    cost: int | None = None
    """In a frontier, this is how much of its cap the tree uses."""
    validation: dict[str, Scores] | None = None
    steps: int = 0
    """Of its refinement."""
    cut_short: bool = False
    """Whether the end of the search's time took steps from it."""
    timing: Timing | None = None
    noise: float | None = None
    """Among brief trials, chance could give it a lead of this much over the first."""

    @classmethod
    def of_tree(cls, member: Member, scores: Scores, **others: Any) -> Self:
        """`scores` are those of the deployed mode on the validation rows."""
        tree = member.tree
        metric = tree.likelihood.metric
        costs = tree.costs(member.shares)
        measured = {measure.attribute: costs[name]["max_path"] for name, measure in tree.measures.items()}
        measured |= {f"val_{name}": scores[name] for name in ("nll", metric)}
        return cls(leaves=len(member.shares), depth=tree.depth, **measured, **others)

    @property
    def error(self) -> float | None:
        """The validation error, or the mean squared error."""
        return self.val_mse if self.val_error is None else self.val_error

    def path_cost(self, measure: str) -> int | None:
        """None if the measure does not describe the tree, or is newer than the trial."""
        return getattr(self, MEASURES[measure].attribute, None)

    def attributes(self) -> dict[str, Any]:
        """Those that are set, as plain JSON."""
        return self.model_dump(mode="json", include=self.model_fields_set)

    def summary(self) -> Mapping[str, Any]:
        """The error and the size of the tree, for a table of trials."""
        keys = ["val_error", "val_mse", "leaves", "depth", *(each.attribute for each in MEASURES.values())]
        return {key: getattr(self, key) for key in keys if key in self.model_fields_set}


@dataclass(frozen=True)
class TrialResult:
    """A completed trial or final refinement, whose model is in the run's folder."""

    kind: Kind
    label: str
    """`trial-3` or `final-0`."""
    tree: TreeKey
    values: tuple[float, ...]
    """The validation NLL or the metric's loss, then the second objective, if there is one."""
    nll: float
    record: TrialRecord
    is_feasible: bool = True
    """Whether the tree's trial meets the constraints of the user's sampler."""

    @property
    def seconds(self) -> float:
        return self.record.seconds or 0.0

    @property
    def refinement_seconds(self) -> float:
        return self._timing.step_seconds * self.record.steps

    @property
    def final_seconds(self) -> float:
        """How long a whole final refinement of this tree would take."""
        return self._timing.step_seconds * self._timing.final_steps

    @property
    def _timing(self) -> Timing:
        assert self.record.timing, "every completed trial has one"
        return self.record.timing
