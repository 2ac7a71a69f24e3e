"""The trunk for signals, whose first transformer is a front end."""

from typing import Any

from ant_nas.data.signals.windowing import Windowing
from ant_nas.growth.layouts.trunks import Trunk
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.modules.signals import FRONT_ENDS, LOG_MEL, POOLED, SECOND_LOOK, STATISTICS, TEMPORAL
from ant_nas.model.modules.spec import Spec
from ant_nas.predictor.signature import Signature

_UNITS_A_CHANNEL = 2
"""A study's widths are those of convolutions. A layer on statistics has no taps, so it may be wider."""
_SECOND_LOOK_WIDTH = 0.5
"""As a share of the study's width. It has three layers, and shares the bytes with the statistics."""


class SignalTrunk(Trunk):
    """Tells the modules what they must know of the data, and follows carried samples with a second look."""

    remedy = ", lower --rate or --window, or choose a cheaper front end, as in --set modules.root=samples"

    def __init__(self, settings: TreeSettings, signature: Signature, windowing: Windowing) -> None:
        modules = settings.modules
        root = modules.root
        self._windowing = windowing
        self._has_statistics = bool(root and root.name == STATISTICS)
        if root and self._has_statistics and modules.transformer and modules.transformer.name != TEMPORAL:
            root = root.with_options(carry=False)  # A second look would take the place of the user's module.
        self._carries = bool(root and self._has_statistics and root.options.get("carry"))
        # A solver alone makes nothing of a waveform, so a cap that leaves no more is refused.
        self.is_required = root is not None
        changes: dict[str, Any] = {"widen": 1.0, "root": root} if self._has_statistics else {}
        if root and root.name == LOG_MEL:
            changes["root"] = root.with_options(hop=windowing.hop, rate=windowing.rate)
        for key in ("router", "solver"):
            if self._carries and (spec := getattr(modules, key)).name == POOLED:
                changes[key] = spec.with_options(carried=windowing.window * windowing.n_channels)
        modules = modules.model_copy(update=changes)
        super().__init__(settings.model_copy(update={"modules": modules}), signature)

    def transformer(self, index: int, scale: float) -> Spec | None:
        spec = super().transformer(index, scale)
        if spec is None:
            return None
        if self._carries and index:
            return self._second_look(spec) if index == 1 else None
        if self._has_statistics and "width" in spec.options:
            spec = spec.with_options(width=_UNITS_A_CHANNEL * spec.options["width"])
        if self._has_statistics or spec.name in FRONT_ENDS:  # Neither has a map for the study to halve.
            options = {key: value for key, value in spec.options.items() if key != "downsample"}
            return Spec(name=spec.name).with_options(**options).completed("transformer")
        return spec

    def _second_look(self, planned: Spec) -> Spec:
        """Size it by the transformer whose place it takes."""
        options = {"channels": self._windowing.n_channels, "window": self._windowing.window}
        if "width" in planned.options:
            options["width"] = max(1, round(_SECOND_LOOK_WIDTH * planned.options["width"]))
        if "kernel" in planned.options:
            options["kernel"] = planned.options["kernel"]
        if "segments" in (solver := self.settings.modules.solver).options:
            options["segments"] = solver.options["segments"]
        return Spec(name=SECOND_LOOK).with_options(**options).completed("transformer")
