"""The buffers that the plugin fills. transport.h has the same layout."""

import ctypes
import os
import resource
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError

WORDS, CODE, CALLS, QUESTION, NAMES, TALLIES = range(6)
NOT_ENDED, AT_LIMIT, AT_MARKER, ON_REQUEST, OUT_OF_ROOM = range(5)
INSTRUCTION = np.dtype([("address", "u8"), ("block", "u4"), ("encoding", "V16"), ("unused", "u4")])  # encoder.h

_VACANT, _FILLING, _SEALED, _ANSWERED = range(4)
_BUFFER_BYTES, _MOST_BUFFERS, _FEWEST_BUFFERS = 2**20, 8192, 16
_POOL_BYTES, _LINE = 2 * _BUFFER_BYTES, 128
_FACTS = (
    "capacity", "opened", "sealed", "taken", "recorder", "to_skip", "to_record", "began_at", "ended_at", "ending",
    "spun", "forks", "execs", "markers", "announces",
)  # fmt: skip
_HEAD = np.dtype(
    {
        "names": ["bytes", "instructions", "sequence", "state", "content", "thread", "answer"],
        "formats": ["u4", "u4", "u8", "u4", "u4", "u4", "u4"],
        "itemsize": _LINE,
    }
)
_PRIVATE, _REMOVE, _OWN_AND_UNRESERVED = 0, 0, 0o10600


class Buffer(NamedTuple):
    """A filled buffer. Its `data` is valid until the next one is taken."""

    number: int
    content: int
    thread: int
    instructions: int
    data: NDArray[np.uint8]


class Pool:
    """Only the pages that are used take memory."""

    def __init__(self, segment: int, memory: NDArray[np.uint8]) -> None:
        self.segment, self._memory = segment, memory
        self.facts: Any = memory[: 8 * len(_FACTS)].view([(name, "i8") for name in _FACTS])[0]
        self._heads = memory[_LINE : _LINE * (_MOST_BUFFERS + 1)].view(_HEAD)
        self.facts["capacity"], self.facts["recorder"] = (len(memory) - _POOL_BYTES) // _BUFFER_BYTES, os.getpid()

    def sealed(self) -> Iterator[Buffer]:
        """Yield the buffers that are ready, in the order of their sealing, and hand each back afterwards."""
        for number in self._in_order(_SEALED):
            if self._heads["sequence"][number] != self.facts["taken"] + 1:
                return
            yield (buffer := self._buffer(number))
            self._heads["state"][number] = _ANSWERED if buffer.content == QUESTION else _VACANT
            self.facts["taken"] += 1

    def remaining(self) -> Iterator[Buffer]:
        """Yield all that a process which has ended left behind."""
        return map(self._buffer, [*self._in_order(_SEALED), *self._in_order(_FILLING)])

    def answer(self, question: Buffer, answer: int) -> None:
        """Tell the thread that waits."""
        self._heads["answer"][question.number] = answer

    def untaken_bytes(self, content: int) -> int:
        """How much of this content is in the buffers now."""
        heads = self._heads[: self.facts["opened"]]
        return int(heads["bytes"][(heads["state"] != _VACANT) & (heads["content"] == content)].sum())

    def _in_order(self, state: int) -> list[int]:
        numbers = np.flatnonzero(self._heads["state"][: self.facts["opened"]] == state)
        return [int(number) for number in numbers[np.argsort(self._heads["sequence"][numbers])]]

    def _buffer(self, number: int) -> Buffer:
        size, instructions, _, _, content, thread, _ = self._heads[number].item()
        start = _POOL_BYTES + number * _BUFFER_BYTES
        return Buffer(number, content, thread, instructions, self._memory[start : start + min(size, _BUFFER_BYTES)])


def shared_pool() -> Pool:
    """Return a pool in System V memory, which needs no descriptor and is not bound by a limit on the size of files."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.shmat.restype = ctypes.c_ssize_t
    buffers, allowed = _MOST_BUFFERS, resource.getrlimit(resource.RLIMIT_AS)[0]
    if allowed != resource.RLIM_INFINITY:
        buffers = max(min(buffers, allowed // 8 // _BUFFER_BYTES), _FEWEST_BUFFERS)
    address = -1
    while address == -1 and buffers >= _FEWEST_BUFFERS:
        size, buffers = _POOL_BYTES + buffers * _BUFFER_BYTES, buffers // 2
        if (segment := libc.shmget(_PRIVATE, ctypes.c_size_t(size), _OWN_AND_UNRESERVED)) >= 0:
            address = libc.shmat(segment, None, 0)
            libc.shmctl(segment, _REMOVE, None)  # it goes with its last user, and Linux still lets QEMU attach it
    if address == -1:
        raise InputError(
            f"The recorder's buffers cannot be made: {os.strerror(ctypes.get_errno())}. They need "
            f"{size >> 20} MiB of System V shared memory: see `ipcs -l`."
        )
    memory = (ctypes.c_uint8 * size).from_address(address)
    weakref.finalize(memory, libc.shmdt, ctypes.c_void_p(address))  # not before the last view of it is gone
    return Pool(segment, np.frombuffer(memoryview(memory), np.uint8))
