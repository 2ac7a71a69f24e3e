"""The finished trees of a run, and the choice among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from optuna.trial import FrozenTrial

from ant_nas.predictor.scoring import Scores
from ant_nas.predictor.store import Member
from ant_nas.search.study_file import EnsembleSettings

TREE_FACTS = ("val_error", "val_mse", "leaves", "depth", "path_params", "path_macs")
"""The keys that `tree_facts` may give."""


class TreeKey(NamedTuple):
    """A tree, through all its refinements."""

    trial: int
    repeat: int = 0
    """Above 0 for the trial's configuration grown again from another seed."""

    def __str__(self) -> str:
        return f"{self.trial}-seed-{self.repeat}" if self.repeat else str(self.trial)

    @classmethod
    def of(cls, trial: FrozenTrial) -> Self:
        return cls(*trial.user_attrs.get("tree", [trial.number]))


@dataclass(frozen=True)
class Outcome:
    """A completed trial or final refinement, whose model is in the run's folder."""

    label: str
    """`trial-3` or `final-0`."""
    tree: TreeKey
    values: tuple[float, ...]
    """The validation NLL, then the second objective, if there is one."""
    facts: dict[str, Any]
    """The trial's user attributes."""

    @classmethod
    def of(cls, kind: str, trial: FrozenTrial) -> Self:
        return cls(f"{kind}-{trial.number}", TreeKey.of(trial), tuple(trial.values), trial.user_attrs)

    @property
    def nll(self) -> float:
        return self.values[0]

    @property
    def refinement_seconds(self) -> float:
        return self.facts["timing"]["step_seconds"] * self.facts["steps"]

    @property
    def final_seconds(self) -> float:
        """How long a whole final refinement of this tree would take."""
        return self.facts["timing"]["step_seconds"] * self.facts["timing"]["final_steps"]

    @property
    def is_final(self) -> bool:
        return self.label.startswith("final")


def tree_facts(member: Member, scores: Scores) -> dict[str, Any]:
    """What a trial records of its tree, given the validation scores of the deployed mode."""
    tree, costs = member.tree, member.tree.costs(member.shares)
    return {
        f"val_{tree.likelihood.metric}": scores[tree.likelihood.metric],
        "leaves": len(member.shares),
        "depth": tree.depth,
        "path_params": costs["n_params"]["max_path"],
        "path_macs": costs["macs"]["max_path"],
    }


def best_of_each_tree(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """From the best tree to the worst."""
    best: dict[TreeKey, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.values):
        best.setdefault(outcome.tree, outcome)
    return list(best.values())


def pareto_front(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Those that no other matches on both objectives, from the most accurate to the cheapest."""
    front: list[Outcome] = []
    for outcome in sorted(outcomes, key=lambda outcome: outcome.values):
        if not front or outcome.values[-1] < front[-1].values[-1]:
            front.append(outcome)
    return front


def choose(outcomes: Sequence[Outcome], ensemble: EnsembleSettings) -> list[Outcome]:
    """The members of the run's best model, the best first."""
    ranked = best_of_each_tree(outcomes)
    if ensemble.of == "trials" or not ranked:
        return ranked[: ensemble.size]
    families = ([o for o in ranked if o.tree.trial == first.tree.trial][: ensemble.size] for first in ranked)
    return max(families, key=len)
