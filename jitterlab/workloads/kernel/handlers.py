"""A handler is some of a recorded kernel's stints, in their order. A core goes round and round their references."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.recordings.formats.reading import read_once
from jitterlab.recordings.instructions.store import InstructionTrace
from jitterlab.recordings.instructions.system import ADDRESS_BITS, OWN, PAGE_SHIFT, System
from jitterlab.recordings.recording import Recording
from jitterlab.workloads.instructions.reuse import HALF
from jitterlab.workloads.instructions.set_sampling import Sampler
from jitterlab.workloads.instructions.sources import opened
from jitterlab.workloads.instructions.stacks import sampled_set
from jitterlab.workloads.references import REFERENCE, SPACE_SHIFT

Integers = NDArray[np.int64]
TIMER = "timer"
MOST_INSTRUCTIONS = 2**21  # of a handler: any further stints are left out
_FEWEST_INSTRUCTIONS = 2**12  # of a lap: a shorter handler is repeated
_LONGEST_TURN = 2**10  # references, in which the hits in a sampled line are taken together


@dataclass(frozen=True, eq=False)
class Handler:
    """Stints of one `cpu`. Each `begins` and `ends` after so many of that CPU's instructions."""

    trace: InstructionTrace
    cpu: int
    begins: Integers
    ends: Integers


class Lap(NamedTuple):
    """A handler's `references`, with their `rows` as a decoder gives them, and where each stint `starts` in those.

    The top bits of an address say who has its page in common.
    """

    references: NDArray[np.void]
    rows: Integers
    starts: Integers


def read_kernel(path: Path) -> Recording:
    """Return a recording of a whole system. While its file is unchanged, so is the object."""
    recording = read_once([path], wants_program=True)[0]
    if recording.system is None:
        raise InputError(f"{path} has no kernel in it. Record one with: jitterlab record system -- COMMAND")
    return recording


def stints_named(system: System, names: tuple[str, ...]) -> NDArray[np.bool_]:
    """Return, by stint, whether it is of one of these types or categories, or a bottom half that follows such."""
    stints, types = system.stints, system.types.iloc[system.stints["type"]].reset_index(drop=True)
    words = types[["name", "category"]].assign(timer=np.where(types["is_timer"], TIMER, ""))
    words = words[types["category"] != "application"]
    known = sorted(set(words.drop_duplicates().to_numpy().ravel()) - {""})
    for name in (name for name in names if name not in known):
        raise InputError(f"the recording has no handler {shown(name)}. {suggest(name, known, 'handlers')}")
    is_named = words.isin(names).any(axis=1).reindex(stints.index, fill_value=False)
    is_softirq = types["is_asynchronous"] & (types["category"] == "bottom half")
    found = is_named & types["is_asynchronous"]
    while (found := is_softirq & ~is_named & stints["parent"].isin(stints["function"][found])).any():
        is_named |= found
    return np.asarray(is_named)


@lru_cache(maxsize=32)
def handler_of(recording: Recording, names: tuple[str, ...]) -> Handler:
    """Return the stints with these names, on the recorded CPU that ran most of them."""
    trace, system = recording.instructions, recording.system
    assert isinstance(trace, InstructionTrace)
    assert system is not None
    stints = system.stints.assign(end=system.stints.groupby("cpu")["instructions"].cumsum())
    stints = stints[stints_named(system, names)]
    cpu = int(np.bincount(stints["cpu"], stints["instructions"]).argmax())
    counts, ends = stints[stints["cpu"] == cpu][["instructions", "end"]].to_numpy().T
    room = MOST_INSTRUCTIONS - (counts.cumsum() - counts)
    begins = (ends - counts)[room > 0]
    return Handler(trace, cpu, begins, begins + np.minimum(counts, room)[room > 0])


@lru_cache(maxsize=32)
def lap_of(handler: Handler, line: int) -> Lap:
    """Return all of a handler's references. The instructions of a block that begin in one `line` are one fetch."""
    references, rows, stints = _decoded(handler, line)
    laps = -(-_FEWEST_INSTRUCTIONS // int(references["instructions"].sum()))
    references["address"] |= _spaces(handler, references["address"])
    starts = np.flatnonzero(np.tile(np.diff(stints, prepend=-1), laps))
    return Lap(np.tile(references.view(np.int64), laps).view(REFERENCE), np.tile(rows, laps), starts)


@lru_cache(maxsize=32)
def sampled_lap_of(handler: Handler, sample: int) -> Lap:
    """Return those of its references that go to one in `sample` sets. They have no rows."""
    whole = lap_of(handler, HALF)
    references = whole.references.copy()
    # The space goes just above the address, and so closes up with it.
    spaces = references["address"] >> np.uint64(SPACE_SHIFT)
    references["address"] ^= spaces << np.uint64(SPACE_SHIFT) | spaces << np.uint64(ADDRESS_BITS)
    sampler, pieces, done = Sampler(sample, sampled_set(sample)), [], 0
    for stint in np.split(references, whole.starts[1:]):
        pieces.append(bytearray())
        for begin in range(0, len(stint), _LONGEST_TURN):
            kept, done = sampler.keep(stint[begin : begin + _LONGEST_TURN], done)
            pieces[-1] += kept
    references = np.frombuffer(bytearray().join(pieces), REFERENCE)
    closed = np.uint64(ADDRESS_BITS + 1 - sample.bit_length())
    references["address"] |= references["address"] >> closed << np.uint64(SPACE_SHIFT)
    starts = np.cumsum([0, *map(len, pieces)]) // REFERENCE.itemsize
    return Lap(references, np.empty(0, np.int64), np.unique(starts)[:-1])


def _decoded(handler: Handler, line: int) -> tuple[NDArray[np.void], Integers, Integers]:
    """Return the references, their rows, and the stint of each."""
    pieces, done = [], 0
    with opened(handler.trace) as blocks_of:
        blocks = blocks_of(handler.cpu, line)
        while done < handler.ends[-1]:
            references, rows, _ = next(blocks)
            counts = references["instructions"].astype(np.int64)
            before, done = done + counts.cumsum() - counts, done + int(counts.sum())
            stints = np.searchsorted(handler.begins, before, "right") - 1
            is_kept = (stints >= 0) & (before < handler.ends[stints])
            pieces.append((references.view(np.int64).reshape(-1, 2)[is_kept], rows[is_kept], stints[is_kept]))
    words, rows, stints = map(np.concatenate, zip(*pieces, strict=True))
    if not len(words) or (words[:, 0] >> ADDRESS_BITS).any():
        raise InputError(f"{handler.trace.path} is damaged: its stints do not fit its words. Copy it again.")
    return words.ravel().view(REFERENCE), rows, stints


def _spaces(handler: Handler, addresses: NDArray[np.uint64]) -> NDArray[np.uint64]:
    assert handler.trace.system is not None
    by_frame = handler.trace.system.pages.drop_duplicates("frame").set_index("frame")["space"]
    spaces = by_frame.reindex(addresses.view(np.int64) >> PAGE_SHIFT, fill_value=OWN)
    return np.asarray(spaces.to_numpy(np.uint64) << np.uint64(SPACE_SHIFT))
