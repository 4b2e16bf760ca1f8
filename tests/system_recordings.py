"""Recordings of an invented Linux."""

import numpy as np
import pandas as pd

import jitterlab as jl
from jitterlab.recordings.instructions import encoding, store, system
from tests.instruction_recordings import Instruction, Program

TYPES = {  # category, number, is_asynchronous, is_timer
    "app": ("application", 77, False, False),
    "read": ("system call", 0, False, False),
    "write": ("system call", 1, False, False),
    "futex": ("system call", 202, False, False),
    "page fault": ("system call", 1014, False, False),
    "kworker": ("bottom half", 900, False, False),
    "disk": ("interrupt", 14, True, False),
    "timer": ("interrupt", 236, True, True),
    "BLOCK": ("bottom half", 4, True, False),
    "NET_RX": ("bottom half", 3, True, False),
    "schedule": ("scheduler", 0, False, False),
}
BLOCK = 16  # instructions, which fill a line


class Guest:
    """Add stints, and save. Each type loops over its own `lines` of code, and an instruction takes a nanosecond."""

    def __init__(self, lines=64):
        self.program, self.stints, self.pages, self.now = Program(), [], {}, 0
        block = [Instruction("move", writes=(1,)), *[Instruction(reads=(2,), writes=(3,))] * (BLOCK - 1)]
        self.code = {name: [self.program.block(*block) for _ in range(lines)] for name in TYPES}
        self.places, self.applications, self.starts = dict.fromkeys(TYPES, 0), {}, {}

    def run(self, name, blocks=10, thread=0, *, cpu=0, resumes=None, parent=None, woken_by=-1, touches=None):
        """Return the stint's row. `resumes` and `parent` are rows, and each block `touches` ("r" or "w", address)."""
        for _ in range(blocks):
            code, self.places[name] = self.code[name], self.places[name] + 1
            self.starts.setdefault(cpu, []).append(len(self.program.words.get(cpu, ())))
            self.program.run(code[self.places[name] % len(code)], *([(0, *touches)] if touches else []), thread=cpu)
        row = function = len(self.stints)
        if name in ("app", "kworker"):
            function = self.applications.setdefault(thread, row)
        caller = self.applications.get(thread, -1) if TYPES[name][0] == "system call" else -1
        self.stints.append(
            {
                "cpu": cpu,
                "instructions": blocks * BLOCK,
                "type": [*TYPES].index(name),
                "thread": thread,
                "function": function if resumes is None else self.stints[resumes]["function"],
                "parent": caller if parent is None else self.stints[parent]["function"],
                "start_ns": self.now,
                "woken_by": woken_by,
                "woken_ns": self.now if woken_by != system.NOBODY else 0,
            }
        )
        self.now += blocks * BLOCK
        return row

    def idle(self, time_ns):
        self.now += time_ns

    def share(self, address, space):
        self.pages[address >> system.PAGE_SHIFT] = space

    def save(self, path, processes=None, kernel="6.1", blocks_a_chunk=None):
        """By default all threads are of one process."""
        stints, code = pd.DataFrame(self.stints), pd.DataFrame(self.program.rows, columns=[*encoding.CODE])
        types = pd.DataFrame([(name, *row) for name, row in TYPES.items()], columns=[*system.COLUMNS["types"]])
        numbers = range(stints["thread"].max() + 1)
        in_kernel = set(stints["thread"][stints["type"] == [*TYPES].index("kworker")])
        threads = pd.DataFrame(
            {"name": "app", "process": processes or 0, "is_kernel": [n in in_kernel for n in numbers]}
        )
        spaces = {
            int(address) >> system.PAGE_SHIFT: system.PROGRAM if block in self.code["app"] else system.KERNEL
            for block, address in zip(code["block"], code["address"], strict=True)
        }
        pages = pd.DataFrame((spaces | self.pages).items(), columns=["frame", "space"])
        with open(path, "wb") as sink:
            writer = store.Writer(sink)
            for cpu, words in self.program.words.items():
                starts = self.starts[cpu]
                for first in range(0, len(starts), step := blocks_a_chunk or len(starts)):
                    own = words[first and starts[first] : [*starts, None][min(first + step, len(starts))]]
                    count = BLOCK * len(starts[first : first + step]) if blocks_a_chunk else self.program.counts[cpu]
                    writer.append(cpu, count, np.array(own, np.uint32).tobytes())
            metadata = {"quantity": "program", "cpus": sorted(self.program.words), "notes": [], "span_ns": self.now}
            writer.finish(
                metadata | {"details": {"kernel": kernel}}, code, system.System(stints, types, threads, pages)
            )
        return jl.read(path)


def server(path, requests=40, lines=256):
    """One thread reads from a disk, works and writes, again and again. Each kind of code is 16 KiB."""
    guest = Guest(lines)
    for request in range(requests):
        guest.run("app", 200, touches=("w", 2**24 + 64 * (request % 8)))
        call = guest.run("read", 100)
        guest.run("schedule", 10)
        guest.idle(5000)
        interrupt = guest.run("disk", 20, thread=system.NOBODY)
        bottom_half = guest.run("BLOCK", 100, thread=system.NOBODY, parent=interrupt)
        guest.run("read", 100, resumes=call, woken_by=bottom_half)
        guest.run("app", 200)
        guest.run("write", 200)
    return guest.save(path)
