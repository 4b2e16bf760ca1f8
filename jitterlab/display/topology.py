"""Nest boxes by the cores that they cover, and count the sets of cores that repeat."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitterlab.display.boxes import Box

_MOST_KINDS = 12  # of sets side by side; the cores beyond them are only counted


class Node(NamedTuple):
    """`size` neighbouring cores, the `boxes` over just those, and the sets within, each with how often it repeats."""

    size: int
    boxes: tuple[Box, ...]
    children: tuple[tuple["Node", int], ...]

    @property
    def left_out(self) -> int:
        """How many cores at its end are in no child."""
        return self.size - sum(child.size * count for child, count in self.children) if self.children else 0


class _Placed:
    """A box, and the `cuts` at which its ranges of cores begin and end in turn."""

    def __init__(self, box: Box, cores: int) -> None:
        self.box, self.step, self.cuts = Box(box.title, tuple(box.details), level=box.level), box.shared_by, [0, cores]
        if box.cores is not None:
            own = np.fromiter(set(box.cores), int)
            self.cuts = np.setxor1d(own, own + 1).tolist()

    def end(self, core: int) -> int:
        """Return where the box over this core ends, or 0 if there is none."""
        if (at := bisect_right(self.cuts, core)) % 2 == 0:
            return 0
        return min(self.cuts[at], (core // self.step + 1) * self.step) if self.step else self.cuts[at]

    def next_cut(self, core: int, last: int) -> int:
        """Return the first cut after this core, if that comes before `last`."""
        at = bisect_right(self.cuts, core)
        return min([*self.cuts[at : at + 1], last])


def _node(first: int, last: int, placed: Sequence[_Placed]) -> Node:
    here = sorted((each.box for each in placed if each.end(first) >= last), key=lambda box: -box.level)
    rest = [each for each in placed if each.end(first) < last]
    children: list[tuple[Node, int]] = []
    core = first
    while last - first > 1 and core < last and len(children) < _MOST_KINDS:
        size = min(max([core + 1, *(each.end(core) for each in rest)]), last) - core
        child, count = _node(core, core + size, rest), 1
        if all(each.step and size % each.step == core % each.step == 0 for each in rest if each.end(core)):
            count = max((min([last, *(each.next_cut(core, last) for each in rest)]) - core) // size, 1)
        core += size * count
        if children and children[-1][0] == child:
            count += children.pop()[1]
        children.append((child, count))
    return Node(last - first, tuple(here), tuple(children))


def nest(boxes: Sequence[Box], cores: int) -> Node:
    """Return the whole machine. A box that would straddle two larger ones is cut in two."""
    return _node(0, cores, [_Placed(box, cores) for box in boxes])
