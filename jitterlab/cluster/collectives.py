"""Who sends to whom in each collective.

A collective is a list of steps. Each rank takes part in its steps one after another, and within a step
posts its receives, sends, and then serves the receives as their messages arrive.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple


class Shift(NamedTuple):
    """Maps each rank to the one `by` further on, wrapping around within blocks of `block` ranks."""

    block: int
    by: int

    def of(self, rank: int) -> int:
        return rank - rank % self.block + (rank + self.by) % self.block

    def reversed(self) -> "Shift":
        return Shift(self.block, -self.by)


class Exchange(NamedTuple):
    """What the ranks in `first` to `end` do in one step. A channel tells apart messages that travel together."""

    first: int
    end: int
    sends: tuple[tuple[int, Shift], ...] = ()  # a channel, and the way to the receiver
    receives: tuple[tuple[int, Shift], ...] = ()  # a channel, and the way to the sender


class Collective(NamedTuple):
    """`steps`, gone through `repeats` times. No message is received in an earlier step than it is sent."""

    steps: list[list[Exchange]]
    repeats: int = 1

    @property
    def messages(self) -> int:
        return self.repeats * sum((part.end - part.first) * len(part.sends) for step in self.steps for part in step)


def _all_shift(ranks: int, shift: Shift, channel: int) -> list[Exchange]:
    return [Exchange(0, ranks, ((channel, shift),), ((channel, shift.reversed()),))]


def _one_way(ranks: int, first: int, count: int, distance: int, channel: int) -> list[Exchange]:
    shift = Shift(ranks, distance)
    return [
        Exchange(first, first + count, sends=((channel, shift),)),
        Exchange(first + distance, first + distance + count, receives=((channel, shift.reversed()),)),
    ]


def _powers_below(limit: int) -> list[int]:
    return [1 << bit for bit in range((limit - 1).bit_length())]


def _dissemination(ranks: int) -> Collective:
    return Collective([_all_shift(ranks, Shift(ranks, by), step % 2) for step, by in enumerate(_powers_below(ranks))])


def _recursive_doubling(ranks: int) -> Collective:
    """Ranks beyond the largest power of two hand their data to a partner first, and get the result last."""
    core = 1 << (ranks.bit_length() - 1)
    steps = [_all_shift(core, Shift(2 * by, by), step % 2) for step, by in enumerate(_powers_below(core))]
    if ranks == core:
        return Collective(steps)
    extra = ranks - core
    return Collective([_one_way(ranks, core, extra, -core, 1), *steps, _one_way(ranks, 0, extra, core, len(steps) % 2)])


def _ring(ranks: int) -> Collective:
    return Collective([_all_shift(ranks, Shift(ranks, 1), channel) for channel in (0, 1)], repeats=ranks - 1)


def _broadcast(ranks: int) -> Collective:
    return Collective(
        [_one_way(ranks, 0, min(by, ranks - by), by, step % 2) for step, by in enumerate(_powers_below(ranks))]
    )


def _reduce(ranks: int) -> Collective:
    """The broadcast's tree, from the leaves up. A rank takes its children's data in the order of arrival."""
    steps = []
    for low in [*reversed(_powers_below(ranks)), 0]:
        end = min(max(2 * low, 1), ranks)
        steps.append(list(_from_children(ranks, low, end)))
        if low:
            steps.append([Exchange(low, end, sends=((0, Shift(ranks, -low)),))])
    return Collective([step for step in steps if step])


def _from_children(ranks: int, first: int, end: int) -> Iterator[Exchange]:
    """Split a level of the tree into runs of ranks with equally many children."""
    while first < end:
        distances = [by for by in _powers_below(ranks) if first < by < ranks - first]
        if not distances:
            return
        last = min(end, ranks - distances[-1])
        yield Exchange(first, last, receives=tuple((0, Shift(ranks, by)) for by in distances))
        first = last


def grid(ranks: int, dimensions: int) -> tuple[int, ...]:
    """Return the most even sides that multiply to `ranks`, shortest first."""
    if dimensions == 1:
        return (ranks,)
    sides = [side for side in range(1, math.isqrt(ranks) + 1) if ranks % side == 0 and side**dimensions <= ranks]
    return min((tuple(sorted((side, *grid(ranks // side, dimensions - 1)))) for side in sides), key=sum)


def _halo(ranks: int, dimensions: int) -> Collective:
    """Both neighbours along each side of a periodic grid. A side of one rank has none."""
    shifts, stride = [], 1
    for side in grid(ranks, dimensions):
        shifts += [Shift(stride * side, way * stride) for way in (1, -1) if side > 1]
        stride *= side
    receives = tuple(enumerate(shift.reversed() for shift in shifts))
    return Collective([[Exchange(0, ranks, tuple(enumerate(shifts)), receives)]])


def collective(name: str, ranks: int) -> Collective:
    """Return a built-in collective for any number of ranks."""
    if ranks == 1:
        return Collective([])
    if name.startswith("halo-"):
        return _halo(ranks, int(name[5]))
    builders = {
        "barrier": _dissemination,
        "allreduce": _recursive_doubling,
        "allreduce-ring": _ring,
        "broadcast": _broadcast,
        "reduce": _reduce,
    }
    return builders[name](ranks)


def message_size(name: str | None, size: int | None) -> int:
    """Return the bytes in each message. A barrier carries no data, and the others one double unless told."""
    if size is not None:
        return size
    return 1 if name in (None, "barrier") else 8
