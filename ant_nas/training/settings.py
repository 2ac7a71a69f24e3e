"""Everything that decides how one tree is grown. docs/studies.md explains each key."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.data.settings import AugmentSettings
from ant_nas.model.mixture import Inference
from ant_nas.model.registry import Role
from ant_nas.model.spec import Spec

Action = Literal["keep", "split", "deepen"]
ACTIONS: tuple[Action, ...] = ("keep", "split", "deepen")
MAX_DEPTH = 24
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

    @model_validator(mode="after")
    def _known_modules(self) -> Self:
        for key, role in MODULE_ROLES.items():
            try:
                if spec := getattr(self, key):
                    spec.completed(role)
            except InputError as error:
                raise ValueError(f"{key}: {error}") from None
        return self


class TrainingSettings(Schema):
    tune: bool
    optimizer: Literal["adam", "muon"]
    learning_rate: float = Field(gt=0)
    batch_size: int = Field(ge=2)
    weight_decay: float = Field(ge=0)
    label_smoothing: float = Field(ge=0, lt=1)
    sparsity: float = Field(0, ge=0)


class PhaseSettings(Schema):
    epochs: float = Field(ge=0)
    min_steps: int = Field(ge=0)


class GrowthSettings(PhaseSettings):
    actions: tuple[Action, ...] = ("split", "deepen")
    fixed: bool = False
    patience: int | None = Field(ge=1)
    max_depth: int = Field(8, ge=0, le=MAX_DEPTH)
    max_leaves: int = Field(32, ge=1)
    max_transformers: int = Field(8, ge=0)
    cache_mb: float = Field(1024, ge=0)


class RefinementSettings(PhaseSettings):
    max_epochs: float | None = Field(gt=0)
    final_factor: float = Field(ge=0)
    prune_below: float = Field(0.001, ge=0, lt=0.5)


class ExperimentalSettings(Schema):
    """Knobs that may change or go in any release."""

    hard_growth: bool
    """Grow for the deployed inference mode. If false, or if that is `multi`, grow for the mixture."""
    inherit: bool
    """Start a split's solvers from the leaf's, and its router at the median of the leaf's features."""
    train_keep: bool
    """Give `keep` as much training as its rivals."""
    augment_growth: bool
    split_significance: float = Field(ge=0)
    """The standard errors by which a split must beat `keep`."""
    long_steps: bool
    """Under a cap that narrows the transformers, add them all at once, and then many levels of routers."""
    min_rows_to_split: int = Field(ge=0)
    balance: float = Field(ge=0)
    """The weight of the term that asks each router to use both sides."""
    calibrate: bool
    decay_epochs: float | None = Field(gt=0)
    """Divide refinement's rate by 10 at this interval, and hold growth's. If null, warm up and anneal."""
    n_checks: int | None = Field(ge=1)
    """How often refinement is validated. If null, every phase is validated once an epoch."""
    trial_share: float = Field(gt=0, le=1)
    """The share of --time that one trial aims at."""
    final_share: float = Field(0.7, ge=0, le=1)
    """The most of --time that is set aside for refining the best trees."""
    compile_seconds: float | None = Field(None, ge=0)
    """Compile a tree whose refinement has more than this long to go. If null, never."""
    checkpoint_seconds: float = Field(20, ge=0)
    grace_seconds: float = Field(60, ge=2)
    """How long a worker may be silent before others take over its tree."""
    outage_seconds: float = Field(600, ge=0)
    """How long to keep trying a database that is down or locked."""


class TreeSettings(Schema):
    modules: ModuleSettings
    training: TrainingSettings
    growth: GrowthSettings
    refinement: RefinementSettings
    experimental: ExperimentalSettings
    augment: AugmentSettings = AugmentSettings()
    inference: Inference = "single"
    max_path_params: int | None = Field(None, ge=1)
    max_path_macs: int | None = Field(None, ge=1)
    grow_from: str | None = Field(None, min_length=1)

    @property
    def caps(self) -> dict[str, int]:
        """The caps that are set, by the field of `Cost` that each bounds."""
        caps = {"n_params": self.max_path_params, "macs": self.max_path_macs}
        return {measure: cap for measure, cap in caps.items() if cap is not None}

    @property
    def growth_inference(self) -> Inference:
        return self.inference if self.experimental.hard_growth else "multi"
