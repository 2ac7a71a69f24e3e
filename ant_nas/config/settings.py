"""All the keys of a study."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ant_nas.common.durations import parse_duration
from ant_nas.common.errors import suggest
from ant_nas.common.schema import Schema, one_of
from ant_nas.data.kinds import KINDS
from ant_nas.data.settings import DataSettings, Names, SplitSettings
from ant_nas.data.signals.recordings import SIGNALS
from ant_nas.growth.actions import ACTIONS
from ant_nas.growth.limits.axes import AXES
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.costs import MEASURES


class EnsembleSettings(Schema):
    size: int = Field(1, ge=1)
    of: Literal["trials", "seeds"] = "trials"


class StudySettings(TreeSettings):
    description: str = ""
    extends: str | None = None
    plugins: Names = ()
    recipe: str = "fast"
    recipes: dict[str, dict[str, Any]] = Field(default_factory=dict)
    space: str | dict[str, Any] | None = None
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    time: Annotated[float, BeforeValidator(parse_duration)] | None = None
    trials: int | None = Field(None, ge=1)
    seed: int = 0
    second_objective: Annotated[str, AfterValidator(one_of(MEASURES))] | None = None
    frontier: Annotated[str, AfterValidator(one_of(AXES))] | None = None
    ensemble: EnsembleSettings = EnsembleSettings()
    folds: int | None = Field(None, ge=2, le=100)
    refit: bool = False

    @model_validator(mode="after")
    def _names_are_registered(self) -> Self:
        """The registries import the settings, which therefore cannot check these themselves."""
        for action in self.growth.actions:
            if action not in ACTIONS:
                raise ValueError(f"growth.actions: {action!r} is not allowed. {suggest(action, ACTIONS)}")
        if self.data.kind and self.data.kind not in KINDS:
            raise ValueError(
                f"data.kind: {self.data.kind!r} is not allowed. {suggest(self.data.kind, KINDS)}"
            )
        return self

    @model_validator(mode="after")
    def _one_tree_has_the_bytes(self) -> Self:
        if self.max_bytes and self.ensemble.size > 1:
            raise ValueError("max_bytes is spent on one tree, so it cannot go with an ensemble.")
        return self

    @model_validator(mode="after")
    def _one_stream_has_the_ram(self) -> Self:
        if (
            self.max_ram
            and self.data.kind == SIGNALS
            and self.ensemble.size > 1
            and self.ensemble.of != "seeds"
        ):
            raise ValueError(
                "Under max_ram, the trees for signals must share a front end. Set ensemble.of=seeds."
            )
        return self

    @model_validator(mode="after")
    def _a_frontier_is_of_single_trees(self) -> Self:
        if self.frontier and self.second_objective:
            raise ValueError(
                "frontier and second_objective are two ways to search the cost. Give one of them."
            )
        if self.frontier and self.ensemble.size > 1:
            raise ValueError("Each point of a frontier is one tree, so it cannot go with an ensemble.")
        if self.frontier and self.grow_from:
            raise ValueError("A frontier sizes its trees to its caps, so it cannot go with grow_from.")
        return self
