"""Everything that decides how one tree is grown. The rule for new keys is in `training/settings.py`."""

from typing import Self

from pydantic import Field, model_validator

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.growth.limits import CapSettings
from ant_nas.model.modules.readable import QUESTION, TERMS
from ant_nas.model.modules.registry import Role, is_users
from ant_nas.model.modules.routers import MARGIN
from ant_nas.model.modules.spec import Spec
from ant_nas.training.schedule import Schedule
from ant_nas.training.settings import FitSettings, PhaseSettings

MAX_DEPTH = 24
NO_TEACHER = "none"
BUILT_IN_TEACHER = "auto"
OBJECT_TEACHER = "(a Python object)"
MODULE_ROLES: dict[str, Role] = {
    "router": "router",
    "transformer": "transformer",
    "solver": "solver",
    "root": "transformer",
}
"""The keys of `modules` that hold a spec."""


class ModuleSettings(Schema):
    router: Spec
    transformer: Spec | None
    solver: Spec
    root: Spec | None = None
    widen: float = Field(1, gt=0)
    downsample_frequency: int = Field(0, ge=0)
    tuned_stages: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _known_modules(self) -> Self:
        for key, role in MODULE_ROLES.items():
            try:
                if spec := getattr(self, key):
                    spec.completed(role)
            except InputError as error:
                raise ValueError(f"{key}: {error}") from None
        if self.router.name == MARGIN:
            raise ValueError(f"router: growth places {MARGIN} routers itself, with `exit` in growth.actions.")
        return self


class GrowthSettings(PhaseSettings):
    actions: tuple[str, ...] = ("split", "deepen")
    fixed: bool = False
    patience: int | None = Field(ge=1)
    max_depth: int = Field(8, ge=0, le=MAX_DEPTH)
    max_leaves: int = Field(32, ge=1)
    max_transformers: int = Field(8, ge=0)
    root_transformers: int = Field(1, ge=1)
    exit_reach: float = Field(0.25, gt=0, lt=1)
    cache_mb: float = Field(1024, ge=0)


class TreeSettings(CapSettings, FitSettings):
    modules: ModuleSettings
    growth: GrowthSettings
    teacher: str = Field(NO_TEACHER, min_length=1)
    backbone: str | None = Field(None, min_length=1)
    backbone_weights: str | None = Field(None, min_length=1)
    grow_from: str | None = Field(None, min_length=1)

    @property
    def is_readable(self) -> bool:
        """Any one of these asks for a readable tree, whose layout then insists on the others."""
        has_questions = self.modules.router.name == QUESTION and not is_users("router", QUESTION)
        has_terms = self.modules.solver.name == TERMS and not is_users("solver", TERMS)
        return bool(self.max_terms) or has_questions or has_terms

    def candidate_schedule(self, n_rows: int, effort: float) -> Schedule:
        return Schedule.for_candidate(self, self.growth, self.growth.patience, n_rows, effort)
