"""How long each phase trains, and at what rate."""

import math
from dataclasses import dataclass
from typing import Self

from ant_nas.training.settings import FitSettings, PhaseSettings

_WARM_UP = 0.1
"""Adam's moments are poor at first, so the rate rises over this share of a schedule."""
_MIN_STEPS_BETWEEN_CHECKS = 50
"""More frequent validations would take longer than the steps between them."""
_MIN_STEPS = 20
"""However low the effort, fewer steps would leave a new module untrained."""


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    n_checks: int
    """How many times to validate, at even intervals."""
    patience: int | None = None
    decay_interval: float | None = None
    """The share of the schedule after which the rate is divided by 10.

    Infinity holds the rate constant, and None warms it up and anneals it.
    """
    validation_share: float = 1.0
    """Against the clock, a validation is skipped while those before it have taken more of the time."""

    @classmethod
    def for_candidate(
        cls, settings: FitSettings, phase: PhaseSettings, patience: int | None, n_rows: int, effort: float
    ) -> Self:
        """Counted in epochs of the whole training set, however few rows reach the candidate."""
        experimental = settings.experimental
        per_epoch = _steps_per_epoch(settings, n_rows)
        n_steps = max(1, _steps(phase, per_epoch, effort))
        is_by_epoch = experimental.n_checks is None or patience is not None
        n_checks = math.ceil(n_steps / per_epoch) if is_by_epoch else min(3, n_steps)
        decay_interval = math.inf if experimental.decay_epochs else None
        return cls(n_steps, n_checks, patience, decay_interval, experimental.validation_share)

    @classmethod
    def for_refinement(
        cls, settings: FitSettings, n_rows: int, effort: float, *, final: bool = False
    ) -> Self:
        """A final refinement is `final_factor` times a trial's at full effort."""
        refinement = settings.refinement
        experimental = settings.experimental
        per_epoch = _steps_per_epoch(settings, n_rows)
        n_steps = _steps(refinement, per_epoch, max(1, effort) if final else effort)
        n_steps = round(n_steps * refinement.final_factor) if final else n_steps
        if refinement.max_epochs:
            n_steps = min(n_steps, math.ceil(refinement.max_epochs * per_epoch))
        n_checks = math.ceil(n_steps / per_epoch)
        if experimental.n_checks:
            n_affordable = max(3, min(n_checks, n_steps // _MIN_STEPS_BETWEEN_CHECKS))
            n_checks = min(experimental.n_checks, n_affordable, n_steps)
        if experimental.decay_epochs and refinement.epochs:
            return cls(n_steps, n_checks, decay_interval=experimental.decay_epochs / refinement.epochs)
        return cls(n_steps, n_checks, validation_share=experimental.validation_share)

    def n_checks_due(self, progress: float) -> int:
        if progress >= 1:
            return self.n_checks
        return min(self.n_checks - 1, int(progress * self.n_checks + 1e-9))

    def rate(self, progress: float) -> float:
        """The factor on the learning rate."""
        if self.decay_interval:
            return 0.1 ** int(progress / self.decay_interval + 1e-9)
        return min(1.0, 0.05 + progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def _steps_per_epoch(settings: FitSettings, n_rows: int) -> int:
    return max(1, n_rows // settings.training.batch_size)


def _steps(phase: PhaseSettings, per_epoch: int, effort: float) -> int:
    """Extra effort lengthens the epochs only: small data gains nothing from more than `min_steps`."""
    full = math.ceil(max(phase.epochs * per_epoch, phase.min_steps))
    if effort <= 1:
        return max(math.ceil(full * effort), min(full, _MIN_STEPS))
    return max(full, math.ceil(phase.epochs * per_epoch * effort))
