"""Take the plugin's buffers as they fill, and write the words while there is room to finish the file."""

import os
import resource
import time
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray

from jitterlab.base import limits
from jitterlab.probes.qemu import calls, cycles, x86
from jitterlab.probes.qemu.transport import CALLS, CODE, INSTRUCTION, ON_REQUEST, QUESTION, WORDS, Buffer, Pool
from jitterlab.recordings.instructions.store import Writer

# What the tables take at the end of the file, with a margin, and in memory while they are made.
_STORED_BYTES_A_CALL, _STORED_BYTES_AN_INSTRUCTION, _OTHER_BYTES = 16, 12, 2**15
_MEMORY_A_CALL = 250


class Collector:
    """`shortage` is "disk" or "memory" once the recording has been ended for lack of it."""

    def __init__(self, pool: Pool, writer: Writer, path: str) -> None:
        self.writer, self.counts = writer, Counter[int]()
        self.shortage: str | None = None
        self._pool, self._path = pool, path
        self.kept = defaultdict[int, bytearray](bytearray)  # all but the words, by content
        self._cut_threads: set[int] = set()
        self._raw_bytes = 0
        room = limits.memory_room()
        self._most_calls = room.left // _MEMORY_A_CALL if room else 2**62

    @property
    def code(self) -> NDArray[Any]:
        """The instructions of the blocks so far."""
        return np.frombuffer(self.kept[CODE], INSTRUCTION)

    @property
    def rows(self) -> bytearray:
        """The calls so far, or a whole system's events, which are of the same size."""
        return self.kept[CALLS]

    def take_sealed(self) -> bool:
        """Take what is ready, and tell whether there was any."""
        before = self._pool.facts["taken"]
        for buffer in self._pool.sealed():
            self._take(buffer)
        return bool(self._pool.facts["taken"] > before)

    def take_the_rest(self) -> None:
        """Take all that is left, once the program has ended."""
        for buffer in self._pool.remaining():
            self._take(buffer)

    def _take(self, buffer: Buffer) -> None:
        if buffer.content == QUESTION:
            encodings = buffer.data.view(INSTRUCTION)["encoding"]
            self._pool.answer(buffer, cycles.verdict([x86.describe(x86.machine_code(each)) for each in encodings]))
        elif buffer.content != WORDS:
            self.kept[buffer.content] += buffer.data.data
            if len(self.kept[CALLS]) // calls.ROW.itemsize > self._most_calls:
                self._end("memory")
        elif buffer.instructions and buffer.thread not in self._cut_threads:
            if self._has_room_for(buffer):
                self.writer.append(buffer.thread, buffer.instructions, buffer.data.tobytes())
                self.counts[buffer.thread] += buffer.instructions
                self._raw_bytes += len(buffer.data)
            else:
                self._cut_threads.add(buffer.thread)

    def _has_room_for(self, chunk: Buffer) -> bool:
        """End the recording while the words that are under way will probably still fit."""
        written, room = self._written_and_room()
        if self._raw_bytes and room < 2 * written / self._raw_bytes * self._pool.untaken_bytes(WORDS):
            self._end("disk")
        if room > 2 * len(chunk.data) or room > len(pyarrow.compress(chunk.data, "zstd")):
            return True
        self._end("disk")
        return False

    def _written_and_room(self) -> tuple[int, int]:
        """Return the file's size, and what it can gain besides its tables."""
        try:
            written, disk = os.path.getsize(self._path), os.statvfs(self._path)
        except OSError:  # it has moved to another disk, which is not to be filled too
            return 0, 0
        room = (disk.f_bavail * disk.f_frsize) if disk.f_blocks else 2**62
        if (allowed := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) != resource.RLIM_INFINITY:
            room = min(room, allowed - written)
        for content, each in (
            (CALLS, _STORED_BYTES_A_CALL / calls.ROW.itemsize),
            (CODE, _STORED_BYTES_AN_INSTRUCTION / INSTRUCTION.itemsize),
        ):
            room -= int(each * (len(self.kept[content]) + self._pool.untaken_bytes(content)))
        return written, room - self.writer.footer_bytes - _OTHER_BYTES

    def _end(self, shortage: str) -> None:
        self.shortage, facts = self.shortage or shortage, self._pool.facts
        if not facts["ending"]:
            facts["ended_at"], facts["ending"] = time.monotonic_ns(), ON_REQUEST
