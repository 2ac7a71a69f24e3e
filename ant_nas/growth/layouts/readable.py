"""The layout of a readable tree: no transformers, and leaves with as many terms as the caps leave them."""

from collections.abc import Callable

from ant_nas.common.errors import InputError
from ant_nas.growth.layouts.chain import Layout, largest
from ant_nas.growth.layouts.trunks import Trunk
from ant_nas.growth.limits.cap import Site
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.readable import QUESTION, TERMS
from ant_nas.training.terms.nodes import branch_of, leaf_of

_MAX_OUTPUTS = 50
"""Each term has a coefficient for each class or target, and with more nobody would read a formula."""
_MAX_TERMS = 100
"""The time to fit a tree grows with the square of a leaf's terms."""


class ReadableLayout(Layout):
    def __init__(self, trunk: Trunk) -> None:
        super().__init__(trunk, n_levels=0)
        modules = self.settings.modules
        preprocessing = self.signature.preprocessing
        has_transformers = modules.transformer or modules.root or self.settings.backbone
        if len(self.signature.shape) > 1:
            raise InputError("A readable tree is for a table. Leave --max-terms out.")
        if has_transformers or (modules.router.name, modules.solver.name) != (QUESTION, TERMS):
            raise InputError(
                f"A readable tree has the router {QUESTION}, the solver {TERMS}, and no other modules. "
                "Give --max-terms, and leave modules as that sets them."
            )
        if preprocessing and preprocessing.is_compressed:
            raise InputError(
                "A readable tree answers in the target's own units: set data.compress_skew=false."
            )
        if (n_outputs := self.signature.likelihood.n_outputs) > _MAX_OUTPUTS:
            raise InputError(
                f"A readable tree has a number for each class or target in each term, and takes at most "
                f"{_MAX_OUTPUTS} of them. This data has {n_outputs:,}."
            )
        if self._n_terms > _MAX_TERMS:
            raise InputError(f"A readable tree has at most {_MAX_TERMS} terms on a path. Lower --max-terms.")

    @property
    def takes_long_steps(self) -> bool:
        return False

    def leaf(self, *edge: object) -> Architecture:
        return leaf_of(1)

    def chain(self) -> Architecture:
        return self.root()

    def root(self) -> Architecture:
        return self._fullest(leaf_of, self.top, fewest=1) or self._solver_alone()

    def split(self, site: Site, levels: int = 1) -> Architecture | None:
        return self._fullest(lambda count: branch_of(count, count), site, fewest=0)

    @property
    def _n_terms(self) -> int:
        return self.settings.max_terms or self.settings.modules.solver.completed("solver").options["count"]

    def _fullest(
        self, subtree: Callable[[int], Architecture], site: Site, fewest: int
    ) -> Architecture | None:
        options = [subtree(count) for count in range(fewest, self._n_terms + 1)]
        return largest(options, lambda each: self.limits.admits(self.build(each), site))
