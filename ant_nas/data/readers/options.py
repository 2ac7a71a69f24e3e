"""What the caller knows about the data that it wants read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from ant_nas.data.images.pixels import Sizing
from ant_nas.data.settings import DataSettings


@dataclass(frozen=True)
class ReadOptions:
    sizing: Sizing = field(default_factory=Sizing)
    columns: Sequence[str] = ()
    """Columns that a table should have. They help to find its header and its sheet."""
    only: str | None = None
    """The one part that is wanted, if the data set comes in parts."""
    settings: DataSettings = field(default_factory=DataSettings)

    @classmethod
    def for_training(cls, settings: DataSettings) -> Self:
        return cls(Sizing(longest_side=settings.image_size), settings.target, settings=settings)
