"""What more replications would not settle: runs that timed out, and the sampling error of a replayed recording."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from jitterlab.doe.cells import Cells, Floats, combinations

_NO_WEIGHT = 1e-9


def bounded(
    name: str, figures: tuple[Floats, Floats, Floats], cells: Cells, weigh: Callable[[Floats], Floats]
) -> dict[str, Floats]:
    """Return the columns of some estimates and their intervals, with NaN for what is unknown or open.

    `weigh` makes the estimates (rows) from each column of cell means.
    """
    estimate, low, high = figures

    def signs(chosen: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Tell which estimates add a chosen mean, and which subtract one."""
        marked = np.flatnonzero(chosen)
        if not len(marked):
            return np.zeros(len(estimate), bool), np.zeros(len(estimate), bool)
        weights = weigh(np.equal.outer(np.arange(cells.size), marked).astype(float))
        return np.asarray((weights > _NO_WEIGHT).any(axis=1)), np.asarray((weights < -_NO_WEIGHT).any(axis=1))

    adds, subtracts = signs(cells.timed_out > 0)
    unknown = adds | subtracts
    if not cells.trials.cut_is_bound:
        adds = subtracts = unknown
    if cells.trials.machine_bounds is not None:
        below, above = _reach(cells, cells.trials.machine_bounds)
        shifts = weigh(_by_recording(cells, np.nan_to_num(below), np.nan_to_num(above)))
        low = estimate - np.hypot(estimate - low, np.linalg.norm(shifts.clip(max=0), axis=1))
        high = estimate + np.hypot(high - estimate, np.linalg.norm(shifts.clip(0), axis=1))
        more, less = signs(np.isnan(above))
        adds, subtracts = adds | more, subtracts | less
    return {
        name: np.where(unknown, np.nan, estimate),
        f"{name}_low": np.where(subtracts, np.nan, low),
        f"{name}_high": np.where(adds, np.nan, high),
    }


def _reach(cells: Cells, bounds: Floats) -> tuple[Floats, Floats]:
    """Return how far below and above its mean each treatment's truth may lie. Above, NaN is without limit."""
    below, above = np.zeros(cells.size), np.zeros(cells.size)
    given = ~np.isnan(bounds[:, 0])
    owners = cells.of_row[given]
    below[owners], above[owners] = (bounds[given] - cells.trials.offset - cells.means[owners, None]).T
    return below.clip(max=0), above.clip(0)


def _by_recording(cells: Cells, below: Floats, above: Floats) -> Floats:
    """Return a column for each way in which a recording may err. The treatments that share one err together."""
    files = [factor for factor in cells.factors if factor.name.rpartition(".")[2] in ("file", "recording", "noise")]
    groups = combinations(files) if files else np.zeros(cells.size, np.intp)
    members = np.equal.outer(groups, np.unique(groups))
    return np.hstack([members * below[:, None], members * above[:, None]])
