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
