"""What decides how a tree of a given shape is trained. docs/studies.md explains each key.

A key that is added here needs a default under which ant-nas behaves as it did without the key, because runs
that began earlier resume with that default. Recipes and studies then choose its value for new runs.
"""

from typing import Any, Literal

from pydantic import Field, model_validator

from ant_nas.common.schema import Schema
from ant_nas.data.settings import AugmentSettings
from ant_nas.model.mixture import Inference
from ant_nas.model.quantisation import Precision


class TrainingSettings(Schema):
    tune: bool
    optimizer: Literal["adam", "muon"]
    learning_rate: float = Field(gt=0)
    batch_size: int = Field(ge=2)
    weight_decay: float = Field(ge=0)
    label_smoothing: float = Field(ge=0, lt=1)
    sparsity: float = Field(0, ge=0)
    beta2: float = Field(0.999, gt=0, lt=1)
    low_resolution: float = Field(0, ge=0, lt=1)
    synthetic_share: float = Field(0.75, ge=0, le=1)
    term_penalty: float = Field(2, gt=0)


class PhaseSettings(Schema):
    epochs: float = Field(ge=0)
    min_steps: int = Field(ge=0)


class RefinementSettings(PhaseSettings):
    max_epochs: float | None = Field(gt=0)
    final_factor: float = Field(ge=0)
    prune_below: float = Field(0.001, ge=0, lt=0.5)
    refit_steps: int = Field(0, ge=0)


class ExperimentalSettings(Schema):
    """Knobs that may change or go in any release."""

    hard_growth: bool
    """Grow for the deployed inference mode. If false, or if that is `multi`, grow for the mixture."""
    inherit: bool
    """Start a split's solvers from the leaf's, and its router at the median of the leaf's features."""
    train_keep: bool
    """Give `keep` as much training as its rivals."""
    augment_growth: bool
    split_significance: float
    """The standard errors by which a split must beat `keep`. If negative, it may trail by so many."""
    split_gain: float = Field(0, ge=0, lt=1)
    """And the share of the NLL that it must save. After a brief training, any split saves a little."""
    long_steps: bool = False
    """Under a cap that narrows the transformers, add them all at once, and then many levels of routers."""
    packing: bool = False
    """Train a deep tree of linear routers and solvers on a few paths a row, and try several depths."""
    deepen_first: bool = False
    """Try no split of a leaf that could still be deepened at full width."""
    router_share: float = Field(0.15, ge=0, lt=1)
    """Transformers leave room for the routers of a balanced tree, up to this share of the cap."""
    continuous_deepening: bool = False
    """Start a deepening as the function that it replaces."""
    min_rows_to_split: int = Field(ge=0)
    balance: float = Field(ge=0)
    """The weight of the term that asks each router to use both sides."""
    calibrate: bool
    intercept: bool = False
    """After the temperature, shift a classifier's logits too, if that clearly helps."""
    decay_epochs: float | None = Field(gt=0)
    """Divide refinement's rate by 10 at this interval, and hold growth's. If null, warm up and anneal."""
    n_checks: int | None = Field(ge=1)
    """How often refinement is validated. If null, every phase is validated once an epoch."""
    trial_share: float = Field(gt=0, le=1)
    """The share of --time that one trial aims at."""
    final_share: float = Field(0.7, ge=0, le=1)
    """The most of --time that is set aside for refining the best trees."""
    validation_share: float = Field(1, gt=0, le=1)
    """Against the clock, the most of a training's time that goes to validations before its last."""
    brief_trials: bool = False
    """Trials are far shorter than the winner's training, so a rival must clearly beat the first of them."""
    full_width_rows: int | None = Field(None, ge=1)
    """The study's widths suit a training on so many rows, counting repeats. If null, they suit any time."""
    width_factor: float = Field(1, gt=0)
    """A factor on all the transformers' widths. It is chosen for the time, if `full_width_rows` is set."""
    teacher_share: float = Field(0.33, gt=0, lt=1)
    """The most of --time for training a teacher and for its labelling."""
    refit_share: float = Field(0, ge=0, lt=0.6)
    """The most of --time for refitting the teacher too, and the tree at length. At 0 the refit is brief."""
    refit_untaught: bool = False
    """Refit without a teacher too, where augmentation keeps a tree from learning its rows by heart."""
    teacher_effort: float = Field(1, gt=0)
    """A factor on the lengths of the built-in teacher's trainings."""
    min_rows_to_teach: int = Field(80, ge=16)
    """The built-in teacher chooses by eight folds, which need about ten rows each to tell anything."""
    max_synthetic_rows: int = Field(500_000, ge=2)
    compile_seconds: float | None = Field(None, ge=0)
    """Compile a tree whose refinement has more than this long to go. If null, never."""
    checkpoint_seconds: float = Field(20, ge=0)
    grace_seconds: float = Field(60, ge=2)
    """How long a worker may be silent before others take over its tree."""
    outage_seconds: float = Field(600, ge=0)
    """How long to keep trying a database that is down or locked."""

    @model_validator(mode="before")
    @classmethod
    def _read_released_names(cls, values: Any) -> Any:
        """Study files of 0.2.0 call `brief_trials` by the name `halving`."""
        if isinstance(values, dict) and "halving" in values:
            values = dict(values)
            values["brief_trials"] = values.pop("halving")
        return values


class FitSettings(Schema):
    training: TrainingSettings
    refinement: RefinementSettings
    experimental: ExperimentalSettings
    augment: AugmentSettings = AugmentSettings()
    inference: Inference = "single"
    precision: Precision = "float32"
    metric: str | None = None
    max_mean_macs: int | None = Field(None, ge=1)

    @property
    def growth_inference(self) -> Inference:
        """The mode that the loss and growth's scores are for."""
        return self.inference if self.experimental.hard_growth else "multi"

    @property
    def packs(self) -> bool:
        return self.experimental.packing and self.growth_inference == "single"
