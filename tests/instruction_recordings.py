"""Recordings of invented instructions, by a slow and obvious twin of the plugin's encoder."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import jitterlab as jl
from jitterlab.recordings.instructions import encoding, store


class Instruction(NamedTuple):
    operation: str = "integer"
    reads: tuple = ()
    addresses_by: tuple = ()
    writes: tuple = ()


class Program:
    """Add blocks, run them on threads, and save."""

    def __init__(self):
        self.rows, self.firsts, self.lengths = [], [], []
        self.words, self.counts, self.slots = {}, {}, {}

    def block(self, *instructions):
        self.firsts.append(len(self.rows))
        self.lengths.append(len(instructions))
        for each in instructions:
            sets = [sum(1 << number for number in registers) for registers in each[1:]]
            address = 0x400000 + 4 * len(self.rows)
            self.rows.append((len(self.firsts) - 1, address, 4, encoding.OPERATIONS.index(each.operation), *sets))
        return len(self.firsts) - 1

    def run(self, block, *accesses, thread=0):
        """An access is its instruction's place, "r" or "w", an address, and a size if that is not 8."""
        words = self.words.setdefault(thread, [])
        words.append(block << 1)
        self.counts[thread] = self.counts.get(thread, 0) + self.lengths[block]
        for place, kind, address, *size in accesses:
            slot = thread, (self.firsts[block] + place) % encoding.SLOTS
            delta, self.slots[slot] = address - self.slots.get(slot, 0), address
            is_far = abs(delta) >= -encoding.FAR
            head = place << 5 | ((size or [8])[0].bit_length() - 1) << 2 | (kind == "w") << 1 | 1
            words.append(((encoding.FAR if is_far else delta) << 14 | head) % 2**32)
            words += [address % 2**32, address >> 32] if is_far else []

    def save(self, path, sync=None):
        """Without `sync`, all threads start together and never meet."""
        if sync is None:
            rows = [
                (t, call, at, at, n * at) for t, n in self.counts.items() for at, call in enumerate(["start", "exit"])
            ]
            sync = pd.DataFrame(rows, columns=["thread", "call", "start_ns", "end_ns", "instructions_before"])
            sync = sync.assign(instructions=0)
        with open(path, "wb") as sink:
            writer = store.Writer(sink)
            for thread, words in self.words.items():
                writer.append(thread, self.counts[thread], np.array(words, np.uint32).tobytes())
            metadata = {"quantity": "program", "cpus": [0], "notes": [], "span_ns": int(sync["end_ns"].max())}
            writer.finish(metadata, pd.DataFrame(self.rows, columns=[*encoding.CODE]), sync)
        return jl.read(path)


def loops(path, lines, threads=1, turns=8000, order=list):
    """Each thread goes round so many lines of its own, with 16 instructions a line, and writes every fourth."""
    program, lines = Program(), order(range(lines))
    block = program.block(Instruction("move", writes=(1,)), *[Instruction(reads=(2,), writes=(3,))] * 15)
    for thread in range(threads):
        for turn in range(turns):
            line = lines[turn % len(lines)]
            program.run(block, (0, "rw"[line % 4 == 0], (thread + 1 << 28) + 64 * line), thread=thread)
    return program.save(path)


def handovers(path, lines=1024, rounds=10, each=16):
    """One thread fills a buffer, and after a barrier the other reads it, with `each` instructions a line.

    Each waits while the other works.
    """
    program, rows = Program(), []
    block = program.block(*[Instruction("move")] * each)
    for thread, kind in enumerate("wr"):
        for line in [*range(lines)] * rounds:
            program.run(block, (0, kind, 2**28 + 64 * line), thread=thread)
        rows.append((thread, "start", 0, 0, -1, 0, 0))
        for half in range(2 * rounds):
            works = half % 2 == thread
            rows.append((thread, "barrier", 100 * half + 10 + 80 * works, 100 * half + 95, 0, 2, each * lines * works))
        rows.append((thread, "exit", 200 * rounds, 200 * rounds, -1, 0, 0))
    sync = pd.DataFrame(
        rows, columns=["thread", "call", "start_ns", "end_ns", "object", "parties", "instructions_before"]
    )
    return program.save(path, sync.assign(instructions=0))


def executing(path, calls):
    """Give a recording of calls instructions: ten a microsecond between them, and ten in each."""
    program, sync = Program(), calls.sync
    gaps = (sync["start_ns"] - sync.groupby("thread")["end_ns"].shift()).fillna(0).astype(int) // 1000
    sync = sync.assign(instructions_before=10 * gaps, instructions=10 * ~sync["call"].isin(["start", "exit"]))
    block = program.block(*[Instruction()] * 10)
    for thread, count in (sync["instructions_before"] + sync["instructions"]).groupby(sync["thread"]).sum().items():
        for turn in range(count // 10):
            program.run(block, (0, "rw"[turn % 2], 64 * (turn % 50)), thread=thread)
    return program.save(path, sync)


def clone_of(recording):
    """Fit a recording, and read what that wrote beside it."""
    jl.fit(recording, output=(path := f"{recording.path}.clone"))
    return jl.read(path)
