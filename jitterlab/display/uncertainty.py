"""Intervals in plots. An end that is unknown, while the other is known, is open: it runs to the edge of the axes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

_ROOM_FOR_ARROWS = 0.2


class Intervals(NamedTuple):
    """Values and their bounds, with NaN for whatever is unknown or unbounded."""

    values: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def of(cls, values: ArrayLike, low: ArrayLike | None, high: ArrayLike | None) -> "Intervals | None":
        """Return None for values without bounds."""
        if low is None or high is None:
            return None
        columns = (np.asarray(numbers, float) for numbers in (values, low, high))
        return cls(*(np.where(np.isfinite(column), column, np.nan) for column in columns))

    @property
    def errors(self) -> NDArray[np.float64]:
        """The lengths of the known sides, as matplotlib takes them."""
        return np.asarray(np.nan_to_num(np.array([self.values - self.low, self.high - self.values])).clip(0))

    @property
    def open_ends(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Where the lower end is open, and where the upper one is."""
        no_low, no_high = np.isnan(self.low), np.isnan(self.high)
        return no_low & ~no_high, no_high & ~no_low

    def draw_arrows(self, ax: Axes, places: ArrayLike, along: Literal["x", "y"], colour: str) -> None:
        """Draw an arrow from each value to the edge on its open side."""
        order = 1 if along == "y" else -1
        arrow = {"arrowstyle": "->", "color": colour, "shrinkA": 0, "shrinkB": 0}
        for edge, is_open in enumerate(self.open_ends):
            for row in np.flatnonzero(is_open & np.isfinite(self.values)):
                place = np.asarray(places, float)[row]
                head, tail = (place, edge)[::order], (place, self.values[row])[::order]
                coordinates = ("data", "axes fraction")[::order]
                ax.annotate("", head, tail, coordinates, "data", arrow, annotation_clip=False, zorder=2.5)  # type: ignore[arg-type]

    def include_in_limits(self, ax: Axes, x: NDArray[np.float64]) -> None:
        """Make room for a band, which can be drawn only once the edges are known."""
        ax.update_datalim(np.column_stack([np.tile(x, 2), np.concatenate([self.low, self.high])]))

    def draw_band(self, ax: Axes, x: NDArray[np.float64], colour: str) -> None:
        """Fill between the bounds, and to the edge where one is open."""
        (bottom, top), (open_below, open_above) = ax.get_ylim(), self.open_ends
        low, high = np.where(open_below, bottom, self.low), np.where(open_above, top, self.high)
        ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        if np.any(self.open_ends):
            ax.set_ylim(bottom, top)


def make_room(ax: Axes, along: Literal["x", "y"], drawn: Iterable[Intervals | None]) -> None:
    """Move out each edge that an open end runs to. All values must be drawn, and the scale set."""
    ends = [each.open_ends for each in drawn if each]
    below, above = (any(each[side].any() for each in ends) for side in (0, 1))
    if below or above:
        axis = ax.yaxis if along == "y" else ax.xaxis
        low, high = axis.get_transform().transform(ax.get_ylim() if along == "y" else ax.get_xlim())
        room = _ROOM_FOR_ARROWS * (high - low)
        limits = axis.get_transform().inverted().transform([low - room * below, high + room * above])
        (ax.set_ylim if along == "y" else ax.set_xlim)(*limits)
