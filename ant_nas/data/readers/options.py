"""What the caller knows about the data that it wants read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from ant_nas.data.images.pixels import Sizing
from ant_nas.data.settings import DataSettings, SplitSettings
from ant_nas.data.signals.windowing import Windowing
from ant_nas.data.tables.table import fold


@dataclass(frozen=True)
class ReadOptions:
    sizing: Sizing = field(default_factory=Sizing)
    columns: Sequence[str] = ()
    """Columns that a table should have. They help to find its header and its sheet."""
    text_columns: Sequence[str] = ()
    """Those whose spelling matters, even if they look like numbers."""
    only: str | None = None
    """The one part that is wanted, if the data set comes in parts."""
    kind: str | None = None
    settings: DataSettings = field(default_factory=DataSettings)
    split: SplitSettings = field(default_factory=SplitSettings)
    """A window never spans two of its groups."""
    windowing: Windowing | None = None
    """A model's, for signals. Without it the readers choose one."""

    @classmethod
    def for_training(cls, settings: DataSettings) -> Self:
        return cls(
            Sizing(longest_side=settings.image_size),
            columns=settings.target,
            text_columns=[*settings.target, *settings.categorical, *settings.match_case],
            kind=settings.kind,
            settings=settings,
        )

    @cached_property
    def wanted(self) -> set[str]:
        return set(map(fold, self.columns))
