"""Fuzz the compiled parsers against slow twins, and the readers of the sync log and of sysfs."""

import re
import struct

import numpy as np
import pytest

import jitterlab as jl
from jitterlab.cluster.goal.schedule import Schedule
from jitterlab.probes.topology import read_topology
from jitterlab.recordings.sync.calls import CALLS, calls_of
from jitterlab.workloads.traces.reader import Reader
from tests.hardening.fuzzing import fuzz, may_be_refused, saved
from tests.hardening.mutations import damaged_bytes, damaged_text

GOAL = """num_ranks 2 // a pair
rank 0 {
a: calc 1000 cpu 1
a_long_label_0: send 8b to 1 tag 7 nic 1
/* the reply */ c: recv 70000b from -1 tag -1
a_long_label_0 requires a
c irequires a
}
rank 1 {
recv 8b from 0 tag 7 nic 1
send 70000b to 0
}
"""
# For each format: a sample, a record's address and size, and the base of the size.
_HEX = r"(?:0x)?([0-9a-f]+)"
TRACES = {
    "lackey": ("I  0401ab70,3\n L 1ffeffe908,16\n M 00001000,4\n S 00002000,8\n", rf"[ilsm]\s+{_HEX},(\d+)", 10),
    "xdin": ("i 401ab70 3\nr 0x1ffeffe908 10\nm 1000 4 note\nw 2000 8\n", rf"[rwim]\s+{_HEX}\s+{_HEX}", 16),
    "din": ("2 10c314\n0 0x40 note\n1 8\n3 c\n", rf"[0-3]\s+{_HEX}()", 10),
    "pinatrace": ("0x40: R 0x100 8\n0x44: W 0x108 16 0x5\n#eof\n", rf"\w+:\s*[rw]\s+{_HEX}\s*(\d*)", 10),
    "drmemtrace": (
        "1 0: 7 <marker: version 6>\n2 1: 7 ifetch 3 byte(s) @ 0x40 48 89 mov\n"
        "3 1: 7 write 16 byte(s) @ 0x80 by PC 0x40\n",
        rf"\d+\s*\d*:\s*\S+\s+(?:ifetch|read|write) \s*(?=\d+ byte\(s\) @ {_HEX})(\d+)",
        10,
    ),
}


def references(reader):
    return [row for block in reader for row in block[["address", "size"]].tolist()]


@fuzz(100)
def test_a_schedule_has_the_operations_that_its_text_has(folder, draw):
    text = damaged_text(draw, GOAL)
    with may_be_refused():
        operations = Schedule(saved(folder / "damaged.goal", text)).graph.operations
        statements = re.sub(r"//[^\r\n]*|/\*.*?\*/", "\n", text, flags=re.DOTALL)
        written = re.findall(r"\b(send|recv|calc)[ \t]+0*([0-9]+)", statements)
        expected = [(["send", "recv", "calc"].index(kind), int(size)) for kind, size in written]
        assert sorted(operations[["kind", "size"]].tolist()) == sorted(expected)


@pytest.mark.slow
@pytest.mark.parametrize("rules", ["default", "loggopsim"])
@fuzz(60)
def test_a_schedule_takes_no_less_than_its_longest_calc(folder, rules, draw):
    path = saved(folder / "damaged.goal", damaged_text(draw, GOAL))
    with may_be_refused():
        operations = Schedule(path).graph.operations
        summary = jl.scale(goal=path, rules=rules, network="loggopsim").summary
        assert summary["runtime_ns"] >= operations["size"][operations["kind"] == 2].max(initial=0)


@pytest.mark.parametrize("format", TRACES)
@fuzz(40)
def test_a_trace_has_the_references_that_its_text_has(folder, format, draw):
    sample, record, base = TRACES[format]
    text = damaged_text(draw, sample)
    with may_be_refused():
        found, expected = references(Reader(saved(folder / "trace", text), format)), []
        for line in re.split("[\r\n]", text.removeprefix("\ufeff")):
            if match := re.match(rf"\s*{record}", line, re.IGNORECASE | re.ASCII):
                address, size = int(match[1], 16), int(match[2].lstrip("0") or "1", base)
                twice = format == "lackey" and line.strip()[0] in "Mm"
                expected += [(address & ~3, 4) if format == "din" else (address, size)] * (1 + twice)
        assert found == expected
    with may_be_refused():
        assert references(Reader(folder / "trace"))


@fuzz(50)
def test_a_binary_trace_gives_references_that_have_a_size(folder, draw):
    champsim = struct.pack("<Q8x2Q4Q", 64, 8, 0, 2**63, 0, 0, 0) * 3
    content = draw.choice([champsim, struct.pack("<IHBx", 65, 2, 2) * 6, (folder / "phases.lackey.zst").read_bytes()])
    with may_be_refused():
        found = references(Reader(saved(folder / "trace", damaged_bytes(draw, content))))
        assert all(size > 0 and address + size <= 2**64 for address, size in found)


def logged_blocks():
    """Return the log of a process whose main thread creates another, takes a lock and joins it."""
    from jitterlab.probes.sync.log import _BLOCK

    blocks = np.zeros(3, _BLOCK)
    blocks["content"], blocks["process"], blocks["thread"] = [1, 2, 2], 1, [0, 0, 1]
    blocks["rows"]["start"][0, 0] = 3  # the process's CPUs
    threads = [["start", "create", "lock", "unlock", "join", "exit"], ["start", "barrier-init", "barrier", "exit"]]
    for thread, calls in enumerate(threads):
        for at, call in enumerate(calls):
            row = blocks["rows"][1 + thread, at]
            row["call"], row["start"], row["object"], row["other"] = 1 + CALLS.index(call), 100 * at + 99, 7, 1
            row["end"] = row["start"] + 10
    return blocks


@fuzz(25)
def test_a_sync_log_that_the_program_scribbled_on(draw):
    from jitterlab.probes.sync.log import Contents

    blocks = logged_blocks()
    for _ in range(draw.choice([1, 2, 8])):
        blocks.view(np.uint8)[4096 * draw.randrange(3) + draw.randrange(draw.choice([24, 500]))] = draw.randrange(256)
    with may_be_refused():
        contents = Contents(blocks, draw.choice([None, None, 50, 300]))
        for process in contents.processes():
            if process.threads:
                calls = calls_of(jl.Recording(quantity="sync", sync=contents.table(process)[0]))
                assert (calls.end >= calls.start).all()


def sysfs_files():
    files = {}
    for cpu in range(2):
        files[f"cpu{cpu}/topology/thread_siblings_list"] = str(cpu)
        files[f"cpu{cpu}/cpufreq/cpuinfo_max_freq"] = "3000000"
        for index, cache in enumerate([("Data", 1, "32K", 64, 8, cpu), ("Unified", 2, "1024K", 64, 16, "0-1")]):
            names = ("type", "level", "size", "coherency_line_size", "ways_of_associativity", "shared_cpu_list")
            files |= {f"cpu{cpu}/cache/index{index}/{name}": str(text) for name, text in zip(names, cache, strict=True)}
    return files


@fuzz(12)
def test_a_topology_with_an_odd_file(folder, draw):
    files = sysfs_files()
    odd = draw.choice(list(files))
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        saved(folder / name, damaged_text(draw, text) if name == odd else text)
    with may_be_refused():
        topology = read_topology([0, 1], folder)
        assert len(topology.cpus) == 2 or topology.warnings or "siblings" in odd
        for cache, sharers in topology.sharers.items():
            assert len(topology.cpus) % sharers == cache.size % (cache.ways * cache.line) == 0
