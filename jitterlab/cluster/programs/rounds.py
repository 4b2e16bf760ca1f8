"""MPI's collectives as rounds, in each of which a rank sends at most one message and receives at most one.

Each takes about log2 n rounds, and moves as many bytes as it must. A barrier, an allreduce and a broadcast are the
built-in ones.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.cluster.collectives import collective

_PATTERNS = dict.fromkeys(("bcast", "scatter", "reduce", "gather"), "broadcast") | {"allreduce": "allreduce"}


class Round(NamedTuple):
    """Each member's peers, counted from the root, or -1; and its message's size over the call's bytes."""

    targets: NDArray[np.int64]
    sources: NDArray[np.int64]
    share: float

    def size(self, call_bytes: float) -> int:
        return max(round(self.share * call_bytes), 1)


def sources_of(targets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return who sends to each rank, or -1."""
    sources = np.full(len(targets), -1)
    sources[targets[targets >= 0]] = np.flatnonzero(targets >= 0)
    return sources


@lru_cache(maxsize=16)
def rounds_of(op: str, members: int) -> list[Round]:
    """Return the rounds of a recording's `op` among so many members."""
    steps, rounds = collective(_PATTERNS.get(op, "barrier"), members).steps, []
    for number, step in enumerate(steps):
        targets, distance = np.full(members, -1), 1 << number
        for part in (part for part in step if part.sends):
            targets[part.first : part.end] = part.sends[0][1].of(np.arange(part.first, part.end))  # type: ignore[arg-type]
        if op == "scan":
            targets[members - distance :] = -1
        blocks, subtree = min(distance, members - distance), max(members / (2 * distance), 1)
        shares = {
            "barrier": 0,
            "gather": subtree,
            "scatter": subtree,
            "allgather": blocks,
            "reduce_scatter": blocks / members,
            "alltoall": (members - 1) / members / len(steps),
        }
        rounds.append(Round(targets, sources_of(targets), shares.get(op, 1)))
    if op in ("reduce", "gather"):
        return [Round(sources, targets, share) for targets, sources, share in reversed(rounds)]
    return rounds
