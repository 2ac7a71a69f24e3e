"""The caps at which a frontier is searched."""

import math

from ant_nas.common.errors import InputError
from ant_nas.config.study import StudyConfig
from ant_nas.data.dataset import Dataset
from ant_nas.growth.layouts.feasibility import check_feasible
from ant_nas.growth.limits.axes import AXES
from ant_nas.model.architecture import Architecture

_N_RUNGS = 4
"""Fewer would not show where the curve bends, and with more each tree would be starved of steps."""
_MAX_RATIO = 4.0
"""Rungs that are further apart would leave a user with a cap between them too far from either."""
_MIN_RATIO = 1.25
"""Rungs that are closer would give trees that differ by less than chance."""
_LEAST_SPAN = 8.0
"""Under a tight cap, the ladder still goes down so far, which is by halves."""
_MAX_RUNGS_OF_TERMS = 12
"""A readable tree takes seconds, so a minute or two has time for this many."""
_DIGITS = 2
"""A cap that the user did not give is rounded to so many significant digits, to be easy to read."""


def choose_caps(study: StudyConfig, data: Dataset) -> list[int]:
    """Return rising caps, evenly spaced in their logarithms, under each of which a tree can grow.

    The last is the user's own, or else one that leaves the study's tree all its width.
    """
    settings = study.settings
    assert settings.frontier
    if settings.frontier == "terms":
        assert settings.max_terms
        return _caps_on_terms(settings.max_terms)
    axis = AXES[settings.frontier]
    layout = study.plan(data).layout

    def cost_of(architecture: Architecture) -> int:
        return max(1, axis.cost(layout.build(architecture), layout.signature, settings.precision))

    narrowest = layout.trunk.transformer(0, scale=0)
    least = cost_of(layout.leaf(narrowest) if narrowest else layout.leaf())
    top = getattr(settings, axis.cap)
    if top is None:
        # A tree without transformers is all routers, and those are what its costlier rungs add.
        wanted = cost_of(layout.chain()) if narrowest else least * _MAX_RATIO**2
        top = _rounded_up(wanted / (1 - settings.experimental.router_share))
    ratio = (top / least) ** (1 / _N_RUNGS)
    # Under the cost of a solver alone, a tree's first layer is a bottleneck of very few units.
    span = max(_LEAST_SPAN, top / cost_of(layout.leaf()))
    ratio = max(_MIN_RATIO, min(ratio, span ** (1 / (_N_RUNGS - 1)), _MAX_RATIO))
    lower = {_rounded_up(top / ratio**n) for n in range(1, _N_RUNGS)}

    def is_feasible(cap: int) -> bool:
        try:
            check_feasible(study.plan(data, cap=cap).layout)
        except InputError:
            return False
        return True

    return [*(cap for cap in sorted(lower) if least <= cap < top and is_feasible(cap)), int(top)]


def _caps_on_terms(top: int) -> list[int]:
    """Return every count up to `top`, or as many as there is time for, evenly spaced."""
    n_rungs = min(top, _MAX_RUNGS_OF_TERMS)
    return [round(top * rung / n_rungs) for rung in range(1, n_rungs + 1)]


def _rounded_up(value: float) -> int:
    unit = 10 ** max(0, math.floor(math.log10(value)) + 1 - _DIGITS)
    return unit * math.ceil(value / unit)
