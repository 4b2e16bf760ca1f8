"""A packed system: the file of a clone, whose arrays hold an excerpt. Its words are unpacked when first needed."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.limits import require_memory
from jitterlab.recordings import parquet
from jitterlab.recordings.instructions.clone import Arrays
from jitterlab.recordings.instructions.encoding import require_sound_code
from jitterlab.recordings.instructions.packing import tables
from jitterlab.recordings.instructions.packing.cache import cached
from jitterlab.recordings.instructions.store import Chunks, InstructionTrace, Words
from jitterlab.recordings.instructions.system import System, require_sound_system

_BYTES_A_WORD = 16


class _Unpacked(Chunks):
    def __init__(self, chunks: list[Words]) -> None:
        self._chunks = chunks

    def content(self, row: int) -> NDArray[np.uint8]:
        return self._chunks[row].view(np.uint8)


@dataclass(frozen=True, eq=False)
class PackedTrace(InstructionTrace):
    """A clone also has the `facts` of its recording."""

    arrays: Arrays = field(default_factory=dict)
    facts: Mapping[str, Any] | None = None

    @contextmanager
    def opened(self) -> Iterator[Chunks]:
        """Give the chunks, which stay in memory."""
        yield self._unpacked

    @cached_property
    def _unpacked(self) -> _Unpacked:
        from jitterlab.recordings.instructions.packing.model import cache_folder

        return _Unpacked(cached(cache_folder(), self.arrays, self._unpack))

    def _unpack(self) -> list[Words]:
        from jitterlab.recordings.instructions.packing.model import unpacked
        from jitterlab.recordings.instructions.wide import firsts_of, narrowed

        sizes = self.arrays["chunks.words"]
        require_memory(_BYTES_A_WORD * sum(sizes.tolist()), f"Unpacking {self.path}", "Use a shorter excerpt.")
        with parquet.naming_damage(self.path):
            wide = unpacked(self.code, self.arrays["words"].astype(np.uint8), int(sizes.sum()))
            pieces = np.split(wide, sizes.cumsum()[:-1])
            counts, chunks = zip(*narrowed(self.chunks["thread"], pieces, firsts_of(self.code)), strict=True)
            if [*counts] != self.chunks["instructions"].tolist() or any(piece[0] & 1 for piece in pieces):
                raise ValueError("its words do not fit its list of chunks")
        return [*chunks]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_unpacked"}


def arrays_of(code: pd.DataFrame, system: System, words: Mapping[int, NDArray[np.int64]]) -> Arrays:
    """Pack an excerpt."""
    from jitterlab.recordings.instructions.packing.model import packed
    from jitterlab.recordings.instructions.wide import chunks_of, firsts_of

    lengths = np.diff(firsts_of(code))
    pieces = [(cpu, piece) for cpu, wide in words.items() for piece in chunks_of(wide)]
    return {
        **tables.code_arrays(code),
        **tables.system_arrays(system),
        "chunks.thread": np.array([cpu for cpu, _ in pieces]),
        "chunks.instructions": np.array([lengths[piece[piece & 1 == 0] >> 1].sum() for _, piece in pieces]),
        "chunks.words": np.array([len(piece) for _, piece in pieces]),
        "words": np.frombuffer(packed(code, [*words.values()]), np.uint8).astype(np.int64),
    }


def trace_of(path: Path, arrays: Arrays) -> PackedTrace:
    """Return the system that these arrays hold."""
    code, system = tables.code_of(arrays), tables.system_of(arrays)
    chunks = pd.DataFrame({name: arrays[f"chunks.{name}"] for name in ("thread", "instructions", "words")})
    if (chunks["thread"] < 0).any() or (chunks[["instructions", "words"]] < 1).any(axis=None):
        raise ValueError("its list of chunks is wrong")
    require_sound_code(code)
    require_sound_system(system, chunks, code)
    facts = json.loads(arrays["facts"].astype(np.uint8).tobytes()) if "facts" in arrays else None
    return PackedTrace(path, (0, 0), code, chunks.drop(columns="words"), system, arrays, facts)
