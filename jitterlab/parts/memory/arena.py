"""The memory behind the addresses that kernels use."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

_HOST_LINE, _SLAB = 64, 2**18


def address_of(array: NDArray[Any]) -> int:
    """Return where an array's data begins."""
    return int(array.__array_interface__["data"][0])


class Arena:
    """Hands out zeroed memory, which stays where it is for as long as the arena lives."""

    def __init__(self) -> None:
        self._slabs: list[NDArray[np.uint8]] = []
        self._start = self._next = self._end = 0

    def reserve(self, size: int) -> int:
        """Return the address of this many bytes, aligned to a line of the host's caches."""
        if self._next + size > self._end:
            self._slabs.append(np.zeros(max(size, _SLAB) + _HOST_LINE, np.uint8))
            self._start = address_of(self._slabs[-1])
            self._next, self._end = self._start + -self._start % _HOST_LINE, self._start + len(self._slabs[-1])
        address = self._next
        self._next += size + -size % _HOST_LINE
        return address

    def array(self, count: int, dtype: DTypeLike) -> tuple[NDArray[Any], int]:
        """Return an array and its address."""
        size = count * np.dtype(dtype).itemsize
        address = self.reserve(max(size, 1))
        return self._slabs[-1][address - self._start :][:size].view(dtype), address

    def __reduce__(self) -> NoReturn:
        raise TypeError("Simulated caches hold addresses, so they cannot be copied or pickled. Build new ones.")
