"""The costs that a frontier can be drawn against. A new one is a `Cap` and an entry in `AXES`."""

from dataclasses import dataclass

from ant_nas.growth.limits import CAPS
from ant_nas.growth.limits.cap import Site
from ant_nas.model.costs import MEASURES
from ant_nas.model.nodes import Node
from ant_nas.model.quantisation import Precision
from ant_nas.predictor.signature import Signature


@dataclass(frozen=True)
class Axis:
    cap: str
    """The study's key that bounds it."""
    noun: str

    def cost(self, root: Node, signature: Signature, precision: Precision) -> int:
        """Return the least cap that admits a whole tree."""
        cap = CAPS[self.cap](self.cap, 1, precision, signature)
        return cap.usage(root, Site(signature.shape, signature.input_cost))


AXES = {
    **{name: Axis(measure.cap, f"{measure.noun} a path") for name, measure in MEASURES.items()},
    "bytes": Axis("max_bytes", "bytes"),
}
"""Each is listed under its value of `frontier`, which is also its key in an entry of `pareto`."""
