"""The built-in prefetchers."""

from typing import Annotated

import numpy as np
from pydantic import Field

from jitterlab.base.config import Count
from jitterlab.base.kinds import register
from jitterlab.parts.memory.kernels.layout import CacheAccess
from jitterlab.parts.memory.modules import MOST_PREFETCHES, CacheShape, Prefetcher

Degree = Annotated[Count, Field(le=MOST_PREFETCHES)]


@register("next-line")
class NextLinePrefetcher(Prefetcher):
    """Tagged sequential prefetching: a miss, or a prefetched line's first use, asks for the next `degree` lines."""

    degree: Degree = 1

    def on_access(self, access: CacheAccess) -> None:
        if not access.hit or access.was_prefetched:
            for ahead in range(1, self.degree + 1):
                self.prefetch(access.line + ahead)


@register("stride")
class StridePrefetcher(Prefetcher):
    """Asks for `degree` steps ahead whenever a stream takes the same step, in lines, twice in a row.

    A stream is the accesses to one page, or with `by_pc` the data of one instruction. A direct-mapped table of so
    many `entries` follows them.
    """

    degree: Degree = 4
    entries: Annotated[Count, Field(le=2**16)] = 64
    by_pc: bool = False

    def setup(self, cache: CacheShape) -> None:
        self.streams = np.full(self.entries, -1, np.int64)
        self.last_lines, self.strides = np.zeros((2, self.entries), np.int64)

    def on_access(self, access: CacheAccess) -> None:
        if self.by_pc and access.is_fetch:
            return
        stream = access.pc if self.by_pc else access.page
        entry = stream % self.entries
        stride, self.last_lines[entry] = access.line - self.last_lines[entry], access.line
        if self.streams[entry] != stream:
            self.streams[entry], self.strides[entry] = stream, 0
        elif stride and stride != self.strides[entry]:
            self.strides[entry] = stride
        elif stride:
            for ahead in range(1, self.degree + 1):
                self.prefetch(access.line + ahead * stride)
