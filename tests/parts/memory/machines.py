"""Small machines, and ways to look into them."""

from typing import NamedTuple

import numpy as np

from jitterlab.parts.memory.kernels import layout
from jitterlab.parts.memory.part import Memory
from jitterlab.workloads.references import REFERENCE


def cache(level, sets, ways, line=64, **more):
    return {"level": level, "size": sets * ways * line, "ways": ways, "line": line} | more


def memory(caches, **more):
    return Memory.of({"caches": caches} | more)


def block(*references):
    """Make a block from (kind, address), and optionally the size and the flags."""
    rows = [(*each, *(1, 0)[len(each) - 2 :]) for each in references]
    return np.array([(address, size, 0, kind, flags) for kind, address, size, flags in rows], REFERENCE)


class Held(NamedTuple):
    name: str
    core: int  # the first that its cache serves
    number: int
    owner: int
    privileged: bool
    dirty: bool
    alien: bool
    shared: bool


def lines_of(chip):
    """Return every valid line."""
    flags = layout.PRIVILEGED, layout.DIRTY, layout.ALIEN, layout.SHARED
    return [
        Held(name, core, tag, state >> layout.OWNER_SHIFT, *[state & flag != 0 for flag in flags])
        for name, arrays in chip.arrays.items()
        for array in arrays
        for core in [array.first_core]
        for tag, state in zip(array.tags.tolist(), array.states.tolist(), strict=True)
        if state
    ]
