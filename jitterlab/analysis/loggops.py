"""Fit LogGOPS to parametrised round trips (Hoefler, Lichei and Rehm, 2007), under jitterlab's rules for messages.

With b bytes after the first, a message takes 2o + L + b max(O, G), each end's CPU is busy for o + bO, and a train of
one-byte messages advances by max(o, g).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]
# The third and the tenth of twelve bound their median with a probability of 96%.
BATCHES, _LOW, _HIGH = 12, 2, 9
_SMALL_SIZES = 4  # up to 8 bytes


class Timings(NamedTuple):
    """What two ranks measured, in nanoseconds, with a row for each of at least `BATCHES` rounds."""

    sizes: NDArray[np.int64]
    one_way: Times  # half a round trip, for each size
    overhead: Times  # the mean of the sender's and the receiver's time in MPI, for each size
    gap: Times  # what one more byte-sized message adds to a train
    largest_eager: int | None  # None if every size was eager
    cpu_share: float  # of the rank that had less of its CPU


class Parameters(NamedTuple):
    """The costs, in nanoseconds."""

    L: float
    o: float
    g: float
    G: float
    O: float  # noqa: E741

    def one_way(self, sizes: NDArray[np.int64]) -> Times:
        """Return the time of an undisturbed message."""
        return 2 * self.o + self.L + (sizes - 1) * max(self.O, self.G)

    def overhead(self, sizes: NDArray[np.int64]) -> Times:
        """Return the CPU time at each end."""
        return self.o + (sizes - 1) * self.O


def fit(timings: Timings) -> tuple[Parameters, Parameters, Parameters]:
    """Return the fit to the medians of all rounds, and its lower and upper bounds from fits to stretches of them."""
    rounds = np.arange(len(timings.gap))
    whole = _fit(timings, rounds)
    ordered = np.sort([_fit(timings, batch) for batch in np.array_split(rounds, BATCHES)], axis=0)
    low, high = np.minimum(ordered[_LOW], whole), np.maximum(ordered[_HIGH], whole)
    return _rounded(*whole), _rounded(*low), _rounded(*high)


def _fit(timings: Timings, rounds: NDArray[np.int64]) -> Parameters:
    start, slope = _line(timings.sizes - 1, np.median(timings.one_way[rounds], axis=0))
    cpu_start, cpu_slope = _line(timings.sizes - 1, np.median(timings.overhead[rounds], axis=0))
    # Part of a real overhead may overlap the flight. The rules have no such part, and the whole time comes first.
    overhead = min(cpu_start, start / 2)
    gap = max(float(np.median(timings.gap[rounds])), 0)
    return Parameters(L=start - 2 * overhead, o=overhead, g=gap, G=slope, O=min(cpu_slope, slope))


def _line(bytes_: NDArray[np.int64], times: Times) -> tuple[float, float]:
    """Return the intercept and slope, neither negative, that keep the sum over the smallest sizes and that over all.

    Real times have steps, where the protocol changes. Least squares would put them into the latency, on which every
    barrier rests, and least relative squares into the bandwidth.
    """
    (x_small, y_small), (x_all, y_all) = ((bytes_[:end].mean(), times[:end].mean()) for end in (_SMALL_SIZES, None))
    slope = max((y_all - y_small) / (x_all - x_small), 0)
    return float(max(y_small - slope * x_small, 0)), float(slope)


def _rounded(latency: float, overhead: float, gap: float, *per_byte: float) -> Parameters:
    """Return the costs as the file has them: whole nanoseconds for a message, and three digits for a byte."""
    wire, cpu = (float(f"{round(cost, 6):.3g}") for cost in per_byte)
    return Parameters(round(latency), round(overhead), round(gap), wire, cpu)
