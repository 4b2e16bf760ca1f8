"""Derive the `cpi` and `overlap` with which analytic memory runs the cache-scheduling study's real programs.

python examples/calibration/cache_timing.py RECORDINGS jitterlab/studies/cache_scheduling/programs/timing.toml

The start of each recording runs alone on an out-of-order core like the Core 2, with memory at its latency and as near
as the L2. The difference gives the share of a miss that the core hides. The L2 has 512 KiB, the paper's smallest, so
that every program misses. Fetches always hit here, since a trace pays their misses in full. Nothing is fitted to the
paper.
"""

import sys
from pathlib import Path

import jitterlab as jl
from jitterlab.studies.cache_scheduling import scenarios
from jitterlab.studies.cache_scheduling.real_programs import recorded_programs

INSTRUCTIONS = 40_000_000
CORE_2 = {"width": 4, "window": 96, "miss_buffers": 8, "store_buffer": 20, "load_latency": 3}
NEAR_NS = 6  # the L2's 14 cycles


def replayed(file: Path, latency_ns: int) -> jl.Result:
    changes = {
        "workload": {"kind": "replay", "file": file, "instructions": INSTRUCTIONS},
        "placement": None,
        "machine.cores": 2,
        "machine.pipeline": CORE_2,
        "machine.memory.kind": "detailed",
        "machine.memory.bandwidth": None,
        "machine.memory.latency": f"{latency_ns}ns",
        "machine.memory.caches.l1.holds": "data",
        "machine.memory.caches.l2.holds": "data",
        "machine.memory.caches.l2.size": "512KiB",
    }
    return jl.simulate(scenarios.machine().update(changes))


def timing_of(file: Path) -> tuple[float, float]:
    """Return the `cpi` and `overlap` with which a trace has the core's CPI at both latencies."""
    machine = scenarios.machine().machine
    far_ns, cycles_a_ns = int(machine.memory.latency), machine.frequency / 1e9
    near, far = replayed(file, NEAR_NS), replayed(file, far_ns)
    misses = far.tables["caches"].set_index("level")["misses"] / far.summary["instructions"]
    exposed = min((far.summary["cpi"] - near.summary["cpi"]) / (misses["l2"] * (far_ns - NEAR_NS) * cycles_a_ns), 1)
    print(
        f"{file.stem:13} CPI {near.summary['cpi']:.2f} and {far.summary['cpi']:.2f}, misses {misses.round(5).to_dict()}"
    )
    # The core hides more of a short stall than of a long one, which one share cannot say. This can so pass its peak.
    cpi = near.summary["cpi"] - exposed * misses["l1"] * NEAR_NS * cycles_a_ns
    return max(cpi, 1 / CORE_2["width"]), 1 - exposed


def main(recordings: Path, output: Path) -> None:
    lines = ["# Written by examples/calibration/cache_timing.py.\n"]
    for name in recorded_programs():
        cpi, overlap = timing_of(recordings / f"{name}.parquet")
        lines.append(f"{name} = {{ cpi = {cpi:.3f}, overlap = {overlap:.3f} }}")
    output.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
