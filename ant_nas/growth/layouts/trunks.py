"""A trunk supplies the transformers of a path, at any of the sizes that a cap may call for."""

from collections.abc import Sequence
from functools import cached_property

from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.feature_layout import AUTO
from ant_nas.model.lowered.front_end import as_floats
from ant_nas.model.modules import registry
from ant_nas.model.modules.lookup import LookupLayer
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Node
from ant_nas.predictor.signature import Signature

_MIN_CHANNELS = 4
_MIN_UNITS = 16
"""A narrower transformer is a bottleneck, and a shallower path is then better."""
_MIN_UNITS_ABOVE_A_PACK = 48
"""Below this, a pack's many leaves make better use of a cap than a second layer does."""
_MIN_UNITS_FOR_CURVES = 33
"""Above a pack, a narrower layer spends its few parameters on units, since the leaves bend it anyway."""
_STEPS_A_UNIT = 4
"""Widths are scaled in quarters of a unit of the first transformer, since later ones are wider."""


class Trunk:
    """The study's own modules, whose widths all shrink by one factor."""

    is_required = False
    """Whether a tree must have the first transformer, or may be a solver alone."""
    is_pretrained = False
    """Whether its features are of use untrained, so that the solvers on them can be solved for."""
    remedy = ""
    """This is what else the user can do when nothing fits a cap."""

    def __init__(self, settings: TreeSettings, signature: Signature) -> None:
        self.settings = settings
        self.signature = signature

    @property
    def min_width(self) -> int:
        return _MIN_UNITS if len(self.signature.shape) == 1 else _MIN_CHANNELS

    def transformer(self, index: int, scale: float) -> Spec | None:
        """Return a path's transformer `index`, if it may have one."""
        modules = self.settings.modules
        spec = modules.transformer
        if index == 0 and modules.root:
            accepted = registry.options("transformer", modules.root.name)
            shared = {key: value for key, value in (spec.options if spec else {}).items() if key in accepted}
            spec = modules.root.with_options(**(shared | modules.root.options))
        if spec is None or index >= self.settings.growth.max_transformers:
            return None
        spec = spec.completed("transformer")
        if spec.options.get("lookup") == AUTO:
            # Only a path's first transformer sees the table's own features.
            spec = spec.with_options(lookup=None if index else self._lookup)
        if isinstance(width := spec.options.get("width"), int) and width > 0:
            factor = scale * modules.widen**index * self.settings.experimental.width_factor
            spec = spec.with_options(width=max(1, round(width * factor)))
            if scale < 1 and isinstance(dropout := spec.options.get("dropout"), float):
                # A narrow layer has no units to spare.
                spec = spec.with_options(dropout=round(dropout * scale, 3))
        is_due = modules.downsample_frequency and index % modules.downsample_frequency == 0
        return spec.with_options(downsample=True) if is_due else spec

    def scales(self, n_transformers: int) -> Sequence[float]:
        """List the factors on the widths that a path of this length may take, in rising order."""
        first = self.transformer(0, 1)
        widest = first.options.get("width", 64) if first else 1
        narrowest = min(self.min_width, widest) if n_transformers > 1 else 1
        full = _STEPS_A_UNIT * widest
        return [steps / full for steps in range(_STEPS_A_UNIT * narrowest, full + 1)]

    def initialise(self, subtree: Node) -> None:
        """Give a new subtree's transformers their first weights, unless those are random."""
        encoding = self.signature.preprocessing and self.signature.preprocessing.inputs
        for layer in subtree.modules():
            if isinstance(layer, LookupLayer) and isinstance(encoding, TableEncoding):
                layer.set_shares(as_floats(encoding.center))

    @cached_property
    def _lookup(self) -> str | None:
        preprocessing = self.signature.preprocessing
        layout = preprocessing.inputs.feature_layout() if preprocessing else None
        return str(layout) if layout else None


class PackTrunk(Trunk):
    """The study's modules above hundreds of linear leaves, which do part of a transformer's work."""

    min_width = _MIN_UNITS_ABOVE_A_PACK

    def transformer(self, index: int, scale: float) -> Spec | None:
        spec = super().transformer(index, scale)
        if spec and spec.name == "ramps" and spec.options["width"] < _MIN_UNITS_FOR_CURVES:
            return spec.with_options(size=0)
        return spec
