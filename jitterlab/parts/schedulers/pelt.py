"""Per-entity load tracking: the decayed average by which later kernels measure load."""

import math

_HALF_LIFE_NS = 32_000_000


class LoadAvg:
    """A level, and its average over the recent past. Averages add, so a queue's is the sum of its tasks'."""

    __slots__ = ("_average", "_level", "_since")

    def __init__(self) -> None:
        self._average = 0.0
        self._level = 0
        self._since = 0

    def at(self, now: int) -> float:
        """Return the average."""
        return self._level + (self._average - self._level) * math.pow(0.5, (now - self._since) / _HALF_LIFE_NS)

    def add(self, now: int, level: int, average: float = 0.0) -> None:
        """Change the level from now on, and the average at once by what a task brings or takes with it."""
        self._average = self.at(now) + average
        self._level += level
        self._since = now
