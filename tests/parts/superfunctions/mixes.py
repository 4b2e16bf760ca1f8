"""Small hand-made mixes. At 1 GHz and one cycle each, an instruction takes a nanosecond."""

import jitterlab as jl
from jitterlab.simulation.plan import Plan

TECHNIQUES = ("schedtask", "selective-offload", "flexsc", "disaggregate-os", "slicc")
DEVICE = {
    "handlers": {
        "get": {"instructions": 400, "device": "drum"},
        "ring": {"category": "interrupt", "instructions": 50},
        "finish": {"category": "bottom half", "instructions": 200},
    },
    "devices": {"drum": {"interrupt": "ring", "bottom_half": "finish", "latency": "1us"}},
}


def scheduler(kind, epoch="50us", **keys):
    timed = kind in ("schedtask", "flexsc", "disaggregate-os")
    return {"kind": kind} | ({"epoch": epoch} if timed else {}) | keys


def code(name, kib):
    """A profile that goes round its code, so an LRU cache holds all of it or none."""
    region = {"size": f"{kib}KiB", "pattern": "loop", "burst": 1, "stride": 64, "shared": name}
    return {"fetches": 1 / 16, "code": {name: region}}


def caches(icache):
    first = {"level": 1, "holds": "instructions", "size": icache, "ways": 4}
    second = {"level": 2, "size": "256KiB", "ways": 8, "latency": 16, "shared_by": "all"}
    return {"caches": {"l1i": first, "l2": second}, "latency": "16ns"}


def scenario(chosen, cores, workload, memory=None):
    return jl.Scenario(
        replications=1,
        machine={"cores": cores, "frequency": "1GHz"} | ({"memory": memory} if memory else {}),
        scheduler=scheduler(chosen) if isinstance(chosen, str) else chosen,
        workload={"kind": "superfunctions", "spread": 0} | workload,
    )


def two_footprints(threads=16, kib=4, **keys):
    """An application and a call that have as much code, and take the same time."""
    program = {"threads": threads, "instructions": 2048, "calls": {"work": 1}, "profile": code("own", kib)}
    handler = {"instructions": 2048, "profile": code("work", kib)}
    return {"programs": {"p": program | keys}, "handlers": {"work": handler}, "warm_up": "200us", "duration": "800us"}


def heard(chosen, *types):
    """Run a scenario, and return its outcome and its events of these types, in order."""
    log = []
    return Plan(chosen).run(1, observers=[lambda run: [run.listen(each, log.append) for each in types]]), log


def figures(*parts):
    findings = Plan(scenario(*parts)).run(1).findings
    return findings["workload.superfunctions"].figures | (findings["scheduler"] or {})
