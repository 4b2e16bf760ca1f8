"""Half-samples of a recording, from which a prediction's sampling error is estimated.

A recording is cut into 8 blocks of time. Each Walsh function parts them into two halves, and half the difference
between the predictions from the two, a *contrast*, varies as the prediction from the whole does. This is balanced
repeated replication (McCarthy, 1969): a block bootstrap without its randomness.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCKS = 8
WHOLE = 2**BLOCKS - 1


class Half(NamedTuple):
    """A part of the recorded noise, as two masks of bits."""

    blocks: int = WHOLE  # of time
    units: int = WHOLE  # recordings, or the ordinary CPUs of a lone one, by their position modulo 8

    def cut(self, starts: NDArray[np.int64], span: int) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Return which starts lie in its blocks, and where those lie when the blocks are joined end to end."""
        length, in_use = max(span // BLOCKS, 1), self.blocks >> np.arange(BLOCKS) & 1
        blocks = np.minimum(starts // length, BLOCKS - 1)
        kept = in_use[blocks] > 0
        return kept, (starts - length * np.cumsum(1 - in_use)[blocks])[kept]


def signs(size: int) -> NDArray[np.int64]:
    """Return the Walsh functions on `size` points but the constant one, a row each."""
    rows = [[1 - 2 * ((row & point).bit_count() % 2) for point in range(size)] for row in range(1, size)]
    return np.array(rows, np.int64).reshape(size - 1, size)


def _masks(size: int) -> list[tuple[int, int]]:
    chosen = (np.tile(signs(size), BLOCKS // size) > 0) @ (1 << np.arange(BLOCKS))
    return [(mask, WHOLE - mask) for mask in chosen.tolist()]


def of_time() -> list[tuple[Half, Half]]:
    """Return the 7 pairs of halves in time."""
    return [(Half(blocks=one), Half(blocks=other)) for one, other in _masks(BLOCKS)]


def of_units(count: int) -> list[tuple[Half, Half]]:
    """Return up to 7 pairs of halves of so many recordings or CPUs."""
    size = min(1 << (count.bit_length() - 1), BLOCKS)
    return [(Half(units=one), Half(units=other)) for one, other in _masks(size)]
