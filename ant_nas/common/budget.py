"""The time that some work may take. All that trains against the clock reads it here."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Budget:
    """A start and a deadline. `share(1)` gives the same deadline, with `elapsed` counted from now."""

    started: float
    deadline: float = math.inf
    clock: Callable[[], float] = time.time
    """It counts seconds since 1970, so that the processes of a search can share a deadline."""

    @classmethod
    def begin(cls, seconds: float | None = None, clock: Callable[[], float] = time.time) -> Self:
        return cls(clock(), clock=clock).limited_to(seconds)

    @property
    def is_limited(self) -> bool:
        return math.isfinite(self.deadline)

    @property
    def seconds(self) -> float:
        return self.deadline - self.started

    @property
    def elapsed(self) -> float:
        return self.clock() - self.started

    @property
    def left(self) -> float:
        """This is negative once the deadline has passed."""
        return self.deadline - self.clock()

    def limited_to(self, seconds: float | None) -> Self:
        """End so many seconds after the start, at the latest."""
        return self if seconds is None else replace(self, deadline=min(self.deadline, self.started + seconds))

    def less(self, seconds: float) -> Self:
        """End earlier, to leave time for what follows."""
        return replace(self, deadline=self.deadline - seconds)

    def then(self, seconds: float | None) -> Self:
        """Begin another budget now, on the same clock."""
        return self.begin(seconds, self.clock)

    def share(self, fraction: float) -> Self:
        """Begin another budget now, with a part of the time that is left."""
        return self.then(fraction * self.left)


UNLIMITED = Budget(0.0)
