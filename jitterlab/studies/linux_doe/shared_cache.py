"""Experiment 2: a second matrix multiplication runs on the program's socket, or on the other one."""

import math
from typing import Any

import jitterlab as jl
from jitterlab.studies.linux_doe import published, scenarios

STAND_IN = (
    "Experiment 2 takes each multiplication to reread its whole working set, since the paper has both compete for the "
    "whole L3. The loop and the latencies are assumed, and no miss is hidden by prefetching or by other work."
)
FACTORS = scenarios.FACTORS | {"F": ("workload.tasks.neighbour.cores", ["5", "2"])}

# The paper gives the Xeon E5620's sizes and sharing. Ways and latencies are assumed.
MACHINE: dict[str, Any] = {
    "cores": 8,
    "frequency": "2.4GHz",
    "memory": {
        "kind": "detailed",
        "pages": "scattered",
        "sample": 64,  # one line of each page, so that all pages still meet in the L3's sets
        "latency": "65ns",
        "quantum": "1ms",  # a sweep of the working set takes about 20ms
        "caches": {
            "l1i": {"level": 1, "size": "32KiB", "ways": 4, "holds": "instructions"},
            "l1d": {"level": 1, "size": "32KiB", "ways": 8, "holds": "data"},
            "l2": {"level": 2, "size": "256KiB", "ways": 8, "latency": 10},
            "l3": {"level": 3, "size": "12MiB", "ways": 16, "latency": 40, "shared_by": 4},
        },
    },
}
_LINE, _DOUBLE, _INSTRUCTIONS_A_STEP = 64, 8, 8


def multiplication(working_set_kib: int) -> jl.Profile:
    """Return the inner loops of C = AB, row after row, for a square B of doubles that is the working set."""
    n, a_line = math.isqrt(working_set_kib * 1024 // _DOUBLE), _LINE // _DOUBLE
    loops = {  # size, stride, and references in each step of the inner loop
        "row of A": (n * _DOUBLE, _DOUBLE, 1),
        "column of B": (n * _LINE, _LINE, 1 - 1 / a_line),  # its lines serve the next columns too
        "B": (n * n * _DOUBLE, _LINE, 1 / a_line),  # once for each row of A
    }
    total = sum(rate for *_, rate in loops.values())
    data = {
        name: {"size": size, "pattern": "loop", "stride": stride, "share": rate / total}
        for name, (size, stride, rate) in loops.items()
    }
    return jl.Profile.of({"references": total / _INSTRUCTIONS_A_STEP, "data": data})


def machine(seconds: float) -> jl.Scenario:
    """Return Experiment 1's scenario with caches, and with the neighbour on the other socket."""
    neighbour = {"background": True, "cores": "5", "profile": multiplication(published.NEIGHBOUR_KIB)}
    plain = scenarios.machine(seconds)
    return plain.update(
        {
            "machine": MACHINE,
            "workload.profile": multiplication(published.WORKING_SET_KIB),
            "workload.tasks.neighbour": neighbour,
            **{f"noise.{name}.cores": "0-1" if name == "services" else "0" for name in plain.noise},
        }
    )
