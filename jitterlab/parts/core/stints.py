"""Turn the stints of a recorded system into work, with the references that go with it.

Copies run a recording's stints in any order, so it is decoded in chunks that they share. A first pass, in the recorded
order, finds each piece's stall-free work and judges its branches.
"""

import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.compiled import kernel
from jitterlab.base.errors import InputError
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.structs import entry_point
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.core.config import CoreConfig
from jitterlab.parts.core.pipeline import LONGEST_FETCH, new_window
from jitterlab.parts.memory.kernels.layout import Stream
from jitterlab.parts.memory.kernels.window import Window, dispatch_until
from jitterlab.parts.memory.part import Memory
from jitterlab.recordings.instructions.encoding import SLOTS
from jitterlab.recordings.instructions.store import Chunks, InstructionTrace
from jitterlab.recordings.instructions.system import ADDRESS_BITS, PAGE_SHIFT, PER_CPU
from jitterlab.workloads.instructions.decoding import Decoder, instructions_of
from jitterlab.workloads.references import REFERENCE, SPACE_SHIFT

Integers = NDArray[np.int64]
LONGEST_PIECE = 2**15  # instructions, over which the stall-free work is spread evenly
_KEPT_CHUNKS = 256  # of up to 8 MB each: four clones


class Piece(NamedTuple):
    """The references from `begin` to `end` of a chunk."""

    chunk: int
    begin: int
    end: int
    instructions: int
    slots: int
    mispredictions: int


class _Chunk(NamedTuple):
    references: NDArray[np.void]
    rows: Integers
    outcomes: NDArray[np.uint8]


@kernel
def _tag(words: Integers, spaces: NDArray[np.uint8]) -> None:
    for at in range(0, len(words), 2):
        address = words[at] & (2**ADDRESS_BITS - 1)
        frame = address >> PAGE_SHIFT
        words[at] = address | (np.int64(spaces[frame]) << SPACE_SHIFT if frame < len(spaces) else 0)


class Timed:
    """A recording on one core. By stint, `pieces` has what it is cut into."""

    def __init__(self, trace: InstructionTrace, core: CoreConfig, line: int) -> None:
        assert trace.system is not None
        self.trace, self._line, pages, stints = trace, line, trace.system.pages, trace.system.stints
        self.code, self.addresses = instructions_of(trace), trace.code["address"].to_numpy()
        self.pieces: list[list[Piece]] = [[] for _ in range(len(stints))]
        self._spaces = np.zeros(pages["frame"].to_numpy().max(initial=0) + 1, np.uint8)
        self._spaces[pages["frame"]] = pages["space"]
        self._saved: dict[int, bytes] = {}  # by chunk, the decoder's slots before it and its branches' outcomes
        with trace.opened() as chunks:
            for cpu, own in stints.groupby("cpu"):
                self._time(chunks, int(str(cpu)), new_window(core), own["instructions"].cumsum().to_numpy(), own.index)

    def _time(self, chunks: Chunks, cpu: int, window: Window, ends: Integers, rows: "pd.Index[int]") -> None:
        dispatch, decoder = entry_point(dispatch_until, Window, int), Decoder(self.trace, chunks, cpu, self._line)
        window.code, window.addresses, window.keeps_outcomes = self.code, self.addresses, True
        for chunk in np.flatnonzero(self.trace.chunks["thread"] == cpu).tolist():
            slots, (references, in_code) = decoder.slots.tobytes(), self._decode(decoder, chunk)
            counts = window.count + references["instructions"].cumsum(dtype=np.int64)
            if len(counts) == 0 or counts[-1] - window.count != self.trace.chunks["instructions"].iat[chunk]:
                raise self._damaged()
            inside = ends[np.searchsorted(ends, window.count, "right") : np.searchsorted(ends, counts[-1], "right")]
            if (counts[np.searchsorted(counts, inside)] != inside).any():
                raise self._damaged()
            cuts = np.searchsorted(counts, [*inside, *range(counts[-1], window.count, -LONGEST_PIECE)])
            window.references, window.rows, window.at = references.view(np.int64), in_code, 0
            window.outcomes = outcomes = np.zeros(len(references), np.uint8)
            cuts = np.unique(cuts)
            for end, row in zip((cuts + 1).tolist(), rows[np.searchsorted(ends, counts[cuts])], strict=True):
                begin, count, slot, wrong = window.at, window.count, window.dispatch, window.mispredictions
                window.filled = end
                dispatch(window, end)
                grown = window.count - count, window.dispatch - slot, window.mispredictions - wrong
                self.pieces[row].append(Piece(chunk, begin, end, *grown))
            self._saved[chunk] = zlib.compress(slots + outcomes.tobytes(), 1)

    def _damaged(self) -> InputError:
        return InputError(f"{self.trace.path} is damaged: its stints do not fit its instructions. Copy it again.")

    def _decode(self, decoder: Decoder, chunk: int) -> tuple[NDArray[np.void], Integers]:
        blocks = [(each.references.view(np.int64).copy(), each.rows.copy()) for each in decoder.chunk(chunk)]
        if not blocks:
            raise self._damaged()
        words, rows = map(np.concatenate, zip(*blocks, strict=True))
        return words.view(REFERENCE), rows

    def decoded(self, chunk: int) -> _Chunk:
        """Return a chunk, whose addresses have their spaces."""
        saved = np.frombuffer(zlib.decompress(self._saved[chunk]), np.uint8)
        with self.trace.opened() as chunks:
            decoder = Decoder(self.trace, chunks, 0, self._line)
            decoder.slots[:] = saved[: 8 * SLOTS].view(np.int64)
            references, rows = self._decode(decoder, chunk)
        _tag(references.view(np.int64), self._spaces)
        return _Chunk(references, rows, saved[8 * SLOTS :])


_timed = lru_cache(maxsize=16)(Timed)
_decoded = lru_cache(maxsize=_KEPT_CHUNKS)(Timed.decoded)


class Copy(NamedTuple):
    """One copy of a recording, and the offsets of its spaces."""

    timed: Timed
    offsets: Integers


@dataclass(slots=True)
class _Cursor:
    stream: Stream
    window: Window
    account: int  # without the privilege
    copy: Copy | None = None
    chunk: int = -1
    left: int = MAX_TIME_NS
    references: None = None

    def next_phase(self) -> None:
        self.left = MAX_TIME_NS


class Stints:
    """Gives tasks the pieces of one run."""

    def __init__(self, run: Run, core: CoreConfig) -> None:
        self._run, self._core, memory = run, core, run.board.find(Memory)
        self._line = LONGEST_FETCH if memory is None else min(memory.grain, LONGEST_FETCH)
        self._slot_ns, self._has_caches = 1e9 / run.board.frequency / core.width, memory is not None
        self._cursors: dict[Task, _Cursor] = {}
        self._instructions = self._slots = self._mispredictions = 0

    def copy(self, trace: InstructionTrace, keys: tuple[int, ...]) -> Copy:
        """Return a copy. Those with the same one of `keys` for a space have its pages in common."""
        memory = self._run.part(Memory)
        return Copy(_timed(trace, self._core, self._line), np.array(memory.detailed.offsets_of(keys) if memory else ()))

    def begin(self, task: Task, copy: Copy, piece: Piece, privileged: bool, heatmap: int) -> int:
        """Make a task's next work draw on a piece's references, and return that work."""
        chunk, begin, end, instructions, slots, mispredictions = piece
        self._instructions += instructions
        self._slots += slots
        self._mispredictions += mispredictions
        work_ns = int(slots * self._slot_ns + 0.5) or 1
        if self._has_caches:
            task.cursor = cursor = self._cursors.get(task) or self._open(task)  # type: ignore[assignment]
            stream, window = cursor.stream, cursor.window
            if cursor.chunk != chunk or cursor.copy is not copy:
                self._seek(cursor, copy, chunk)
            stream.at = window.at = begin
            stream.end = window.filled = end
            stream.account, stream.row, stream.ahead_ns = cursor.account + privileged, heatmap, 0.0
            stream.instruction_ns, window.instruction_slots = work_ns / instructions, slots / instructions
        return work_ns

    def _seek(self, cursor: _Cursor, copy: Copy, chunk: int) -> None:
        stream, window, timed = cursor.stream, cursor.window, copy.timed
        stream.references, window.rows, window.outcomes = decoded = _decoded(timed, chunk)
        window.references = decoded.references.view(np.int64)
        if cursor.copy is not copy:
            stream.offsets, stream.per_cpu = copy.offsets, int(copy.offsets[PER_CPU])
        if cursor.copy is None or cursor.copy.timed is not timed:
            window.code, window.addresses, window.row, window.end_row = timed.code, timed.addresses, 0, 0
        cursor.copy, cursor.chunk = copy, chunk

    def _open(self, task: Task) -> _Cursor:
        memory, window = self._run.part(Memory), new_window(self._core)
        assert memory is not None
        window.slot_ns, window.is_judged = self._slot_ns, True
        stream = memory.detailed.open_recorded(task.number + 1, window, iter(()))
        cursor = self._cursors[task] = _Cursor(stream, window, stream.account)
        return cursor

    def end(self) -> dict[str, float]:
        """Return what holds of the programs on this core whatever its caches."""
        instructions = self._instructions or float("nan")
        return {
            "base_cpi": self._slots / self._core.width / instructions,
            "branch_mpki": 1000 * self._mispredictions / instructions,
        }
