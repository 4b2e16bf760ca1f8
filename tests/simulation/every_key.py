"""Small scenarios in which every key is changed in turn, and the values that it is changed to."""

from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, get_args, get_origin

import pandas as pd

import jitterlab as jl
from jitterlab.base.config import Config
from jitterlab.base.distributions import Distribution
from jitterlab.base.units import Hertz, Nanoseconds
from jitterlab.recordings.instructions.encoding import OPERATIONS
from tests.analysis.sync.timelines import call, handover, lock, recording, unlock
from tests.instruction_recordings import Instruction, Program
from tests.mpi_recordings import halo
from tests.system_recordings import Guest, server

_FOLDER = TemporaryDirectory()
TRACE = Path(__file__).with_name("strides.din")
RANDOM = {"kind": "exponential", "mean": "40us"}
TICK = {"kind": "periodic", "period": "170us", "duration": "30us"}
DELAY = {"duration": "30us", "probability": 0.8}
PHASES = {"kind": "phases", "phases": 12, "work": {"kind": "uniform", "minimum": "50us", "maximum": "150us"}}
PROFILE = {
    "references": 0.4,
    "code": {"main": {"size": "8KiB", "pattern": "calls", "share": 0.7}, "rare": {"size": "16KiB"}},
    "data": {
        "heap": {"size": "16KiB", "share": 0.7, "writes": 0.3, "burst": 2, "shared": "heap"},
        "own": {"size": "8KiB", "pattern": "loop"},
    },
}
CACHES = {
    "l1i": {"level": 1, "holds": "instructions", "size": "1KiB", "ways": 2},
    "l1d": {"level": 1, "holds": "data", "size": "1KiB", "ways": 2},
    "l2": {"level": 2, "size": "16KiB", "ways": 4, "latency": 10},
}
MEMORY = {"caches": CACHES, "latency": "40ns", "transfer": "20ns", "quantum": "2us"}
TLBS = {"tlb": {"entries": 4, "ways": 2, "penalty": 9}}
BRIEF = {"kind": "phases", "phases": 3, "work": "4us", "profile": PROFILE}
FAST_TICK = {"kind": "periodic", "period": "9us", "duration": "2us"}
EVENTS = pd.DataFrame(
    {
        "cpu": [0, 0, 0, 1, 1],
        "start_ns": [10_000, 50_000, 300_000, 120_000, 400_000],
        "duration_ns": [2_000, 30_000, 9_000, 20_000, 4_000],
        "source": list("ababa"),
    }
)
RECORDING = jl.Recording(events=EVENTS, span_ns=500_000)
APART = {"kind": "tasks", "duration": "1ms", "tasks": {"a": {"cores": 0}, "b": {"cores": 1}}}
SUPERFUNCTIONS = {
    "kind": "superfunctions",
    "duration": "150us",
    "warm_up": "20us",
    "epoch": "20us",
    "programs": {
        "p": {"threads": 8, "instructions": 3000, "calls": {"get": 0.5, "put": 0.5}, "blocks": 0.5, "profile": PROFILE}
    },
    "handlers": {
        "get": {
            "instructions": 2000,
            "device": "drum",
            "profile": {"code": {"get": {"size": "4KiB", "shared": "get"}}},
        },
        "put": {"instructions": 900, "profile": {"code": {"put": {"size": "4KiB", "shared": "put"}}}},
        "ring": {"category": "interrupt", "instructions": 100},
        "finish": {"category": "bottom half", "instructions": 400},
    },
    "devices": {"drum": {"interrupt": "ring", "bottom_half": "finish", "latency": "2us"}},
}


def crowd(cores=None):
    """Seven tasks that compete, sleep and wake."""
    busy = {"work": {"kind": "exponential", "mean": "9ms"}, "sleep": {"kind": "exponential", "mean": "1ms"}}
    tasks = {f"t{i}": busy | {"nice": i % 3} | ({"cores": cores} if cores else {}) for i in range(7)}
    return {"kind": "tasks", "duration": "200ms", "tasks": tasks}


def stand_in(pattern, **keys):
    program = {"pattern": pattern | {"work": "20us"}, "profile": {"cpi": 2}, "delay": "5us", "probability": 0.5}
    return {"kind": "stand-in", "program": program, "length": "200us"} | keys


def on(cores, **machine):
    return {"machine": {"cores": cores} | machine}


def cached(cores=2, **keys):
    return on(cores, memory=MEMORY | keys) | {"workload": BRIEF, "noise": {"tick": FAST_TICK}}


def controlled(kind):
    noise = {"tick": TICK, "calls": {"kind": "sync", "broadcast_wait": DELAY}}
    dvfs = {"kind": kind, "subframe": "40us"} | ({"factor": 1.1} if kind == "fixed" else {})
    return on(2, dvfs=dvfs, bus={}) | {"workload": PHASES | {"threads": 5}, "noise": noise}


class Case(NamedTuple):
    """The keys under the paths `varied` are changed, but for the `spared` ones.

    A key is spared where the model reads it and this small run happens not to depend on it. It must then matter in
    another case.
    """

    varied: str
    tables: dict
    spared: str = ""


def _scheduling():
    ticked, same = {"noise": {"tick": TICK}}, "collective"  # a barrier is what phases end in anyway
    yield "pinned phases", Case("machine scheduler workload", on(4, bus={}) | ticked | {"workload": PHASES}, same)
    yield "crowded phases", Case("workload", on(2) | ticked | {"workload": PHASES | {"threads": 5, "frame": 2}}, same)
    for kind in ("fifo", "round-robin", "cfs", "eevdf"):
        chosen = {"scheduler": {"kind": kind}, "workload": crowd()}
        yield f"{kind} on one core", Case("scheduler workload.tasks.t1", on(1) | chosen, "cores")
        yield f"{kind} on four cores", Case("scheduler machine.groups", on(4, groups=[2]) | chosen, "active_push")
        yield f"{kind} with affinities", Case("scheduler machine.groups", on(4) | chosen | {"workload": crowd([1])})
    lopsided = {"free": {}, "tied": {"cores": 1}}
    for kind in ("cfs", "eevdf"):
        tables = {"scheduler": {"kind": kind}, "workload": {"kind": "tasks", "duration": "99ms", "tasks": lopsided}}
        noise = {"noise": {"tick": TICK | {"period": "5ms", "cores": "0-1"}}}
        yield f"{kind} lopsided", Case("scheduler.active_push", on(4, groups=[2]) | tables | noise)
    yield "tasks apart", Case("scheduler workload", on(2) | ticked | {"workload": APART})
    for collective, network in (("barrier", {"L": 900}), ("allreduce", {"L": 900, "G": 2}), ("reduce", {"L": 9})):
        tables = {"cluster": {"ranks": 8, "network": network}, "workload": PHASES | {"collective": collective}}
        yield collective, Case("cluster workload.size workload.collective", tables, "measured")
    within = {"L": 90, "o": 50, "g": 400, "G": 1, "O": 0.5, "S": 64}
    nodes = {"ranks": 8, "cores_per_node": 4, "network": {"L": 900, "node": within}}
    halos = PHASES | {"collective": "halo-2d", "size": 100}
    yield "within nodes", Case("cluster.cores_per_node cluster.network.node", {"cluster": nodes, "workload": halos})
    yield (
        "nodes",
        Case("cluster", {"cluster": {"ranks": 4, "work_frequency": "2GHz"}, "workload": PHASES | {"threads": 7}}),
    )


def _noise():
    sources = {
        "timer": TICK | {"duration": RANDOM},
        "fixed": TICK | {"offset": "5us", "duration": "3us"},
        "random": {"kind": "poisson", "rate": "2kHz", "duration": "5us"},
        "late": {"kind": "per-phase", "duration": RANDOM},
        "hot": {"kind": "throttle", "period": "900us", "duration": "120us"},
        "warm": {"kind": "throttle", "rate": "2kHz", "duration": "120us"},
        "calls": {"kind": "sync", "broadcast": {"duration": RANDOM}, "broadcast_wait": DELAY},
        "node": {"kind": "replay", "recording": RECORDING},
        "bursts": {"kind": "bursts", "recording": RECORDING, "gap": "50us"},
    }
    for name, source in sources.items():
        yield f"{name} noise", Case("noise", on(2) | {"workload": PHASES, "noise": {name: source}})
    delays = {name: sources[name] for name in ("late", "calls")}
    yield "delays on tasks", Case("noise", on(2) | {"workload": APART, "noise": delays})
    patterns = {"kind": "pipeline", "capacity": 1}, {"kind": "barriers", "sections": 3, "held": "4us"}
    for pattern, keys in zip(patterns, (("signal", "signal_wait"), ("unlock", "lock_unlock")), strict=True):
        for key in keys:
            tables = {"workload": stand_in(pattern, jitter=False), "noise": {"calls": {"kind": "sync", key: DELAY}}}
            yield f"delays on {key}", Case(f"noise.calls.{key}", on(7) | tables)
    for kind in ("fixed", "monitor", "compensate"):
        spared = "rule" * (kind == "monitor")
        yield f"{kind} frequency", Case("machine.dvfs machine.bus machine.frequency", controlled(kind), spared)


def _cores():
    tables = controlled("compensate")
    machine = tables["machine"]
    little = {"core_types": {"little": {"cores": 1, "frequency": "2GHz"}}, "power": {}}
    yield "core types", Case("machine.core_types machine.power machine.frequency", tables | on(2, **little))
    siblings = on(4, smt={"speed": 0.6}) | {"workload": PHASES | {"spin": "30us"}}
    yield "smt", Case("machine.smt workload.spin", tables | siblings)
    stalling = {"machine": machine | {"dvfs": machine["dvfs"] | {"transition": "2us"}}}
    yield "transitions", Case("machine.dvfs.hysteresis", tables | stalling)
    yield "counted noise", Case("machine.dvfs.feedback", tables | {"noise": {"tick": TICK}})
    estimated = {"machine": machine | {"jitter_estimator": {"kind": "jitter-units"}}}
    yield "estimator", Case("machine.jitter_estimator", tables | estimated)


def _programs():
    for name, pattern in (("barriers", {}), ("sections", {"sections": 3, "held": "4us"})):
        yield name, Case("workload", on(5) | {"workload": stand_in({"kind": "barriers"} | pattern)}, "pinned")
    beside = on(4, groups=[2]) | {"workload": stand_in({"kind": "barriers"}, threads=2)}
    yield "few threads", Case("workload.pinned", beside)
    for pattern in ({"kind": "queues", "held": "1us"}, {"kind": "pipeline", "variation": 0.9, "stages": 1}):
        yield pattern["kind"], Case("workload.program.pattern", on(7) | {"workload": stand_in(pattern)})
    quiet = on(3) | {"workload": stand_in({"kind": "barriers"}, jitter=False)}
    yield "quiet stand-in", Case("workload.program", quiet, "signals sections")
    both = jl.Recording(
        events=pd.DataFrame({"cpu": [0, 1], "start_ns": [0, 30_000], "duration_ns": [9000, 2000]}), span_ns=70_000
    )
    noise = {"node": {"kind": "replay", "recording": both}}
    yield (
        "copied CPUs",
        Case("noise.node.housekeeping", on(6) | {"workload": {"kind": "phases", "phases": 3}, "noise": noise}),
    )
    preempted = recording(
        [lock(40, off_before=30, queued_before=30), unlock(140, 165), call("exit", 170)],
        [lock(60, 180, off=120), unlock(240), call("exit", 340)],
    )
    yield "replay", Case("workload", on(2) | {"workload": {"kind": "replay", "recording": preempted}})
    plain = {"kind": "replay", "recording": handover(), "delays": "none"}
    yield "replay without delays", Case("workload", on(2) | {"workload": plain})
    uneven = halo((4,), work=lambda rank, step: 100_000 + (rank * step) % 3 * 1000)
    times = pd.DataFrame({"step": [0, 0, 1, 1], "rank": [0, 1, 0, 1], "work_us": [3, 1, 1, 3]})
    for name, own in {
        "MPI": {"recording": uneven},
        "step times": {"recording": times, "collective": "broadcast"},
        "GOAL": {"file": Path(__file__).with_name("late.goal")},
    }.items():
        tables = {"cluster": {"network": "loggopsim"}, "workload": {"kind": "replay"} | own}
        yield f"replay of {name}", Case("workload", tables)
    program = SUPERFUNCTIONS["programs"]["p"] | {"profile": {}}
    brief = SUPERFUNCTIONS | {"programs": {"p": program}, "duration": "40us"}
    varied = "duration benchmark longest_wait load spread warm_up epoch programs handlers.get devices"
    yield "superfunctions", Case(" ".join(f"workload.{key}" for key in varied.split()), on(2) | {"workload": brief})
    counted = {"kind": "superfunctions", "programs": {"p": {"instructions": 900, "events": 3}}}
    yield "events", Case("workload.programs.p.events", on(1) | {"workload": counted})


def every_operation():
    """A loop in which each latency is on the longest chain, and whose loads and stores miss."""
    program, random = Program(), Random(1)
    chain = [Instruction(name, reads=(1,), writes=(1,)) for name in OPERATIONS[:9]]
    first = program.block(Instruction(addresses_by=(1,), writes=(1,)), *chain, Instruction("branch", reads=(1,)))
    burst, rest = program.block(*[Instruction("move")] * 300), program.block(Instruction("jump"))
    for _ in range(20):
        program.run(first, (0, "r", 0), (9, "w", 64))
        if random.random() < 0.5:
            program.run(burst, *[(at, "rw"[at < 150], 64 * random.randrange(2**12)) for at in range(0, 300, 2)])
        program.run(rest)
    return program.save(Path(_FOLDER.name) / "every-operation.parquet")


def recorded_kernel():
    guest = Guest(48)
    for name in ("timer", "futex", "schedule", "write", "disk"):
        guest.run(name, 48 if name == "disk" else 12)
    return str(guest.save(Path(_FOLDER.name, "kernel.parquet")).path)


def _caches():
    recorded = {"workload": {"kind": "replay", "recording": every_operation()}}
    large = MEMORY | {"caches": CACHES | {"l2": CACHES["l2"] | {"size": "64KiB"}}, "pages": "scattered"}
    yield "core", Case("machine.pipeline machine.memory.pages", on(1, pipeline={}, memory=large) | recorded)
    ordered = on(1, pipeline={"in_order": True}, memory=large) | recorded
    yield "core in order", Case("machine.pipeline.miss_buffers workload.instructions", ordered)
    guest = server(Path(_FOLDER.name) / "server.parquet", requests=2, lines=4)
    system = {"kind": "replay", "recording": guest, "duration": "30us"}
    yield "system", Case("workload.copies workload.warm_up workload.longest_wait", on(2) | {"workload": system})
    copies = {"kind": "superfunctions", "recordings": {"s": {"recording": guest}}, "duration": "30us"}
    varied = "workload.recordings.s.copies workload.longest_wait workload.load workload.spread"
    yield "recordings", Case(varied, on(2) | {"workload": copies})
    benchmark = {"kind": "benchmark", "program": "lu", "instructions": 3_000_000}
    yield "benchmark", Case("workload", on(2) | {"workload": benchmark})
    yield "core without instructions", Case("machine.pipeline", on(1, pipeline={}) | {"workload": PHASES})
    plain = BRIEF | {"profile": {"data": {"heap": {"size": "64KiB", "writes": 0.2}}}}
    for kind, spared in (("detailed", "level allocate pages"), ("analytic", "level recurrence burst")):
        transfer = "20ns" if kind == "detailed" else 0  # analytic memory refuses transfers that would matter
        yield kind, Case("machine workload.profile", cached(kind=kind, tlbs=TLBS, transfer=transfer), spared)
        alone = on(1, memory=MEMORY | {"kind": kind}) | {"workload": plain}
        spared = "level line ways replacement allocate page pages quantum stride shared"
        yield f"{kind} data alone", Case("machine.memory workload.profile", alone, spared)
    yield "no memory", Case("machine.memory workload.profile", cached(kind="none"))
    kernel = {"data": {"tables": {"size": "8KiB"}}}
    tables = cached(os_cache={"size": "2KiB", "ways": 2}, kernel=kernel)
    varied = (
        "machine.memory.os_cache machine.memory.kernel.data.tables.with_kernel workload.profile.data.heap.with_kernel"
    )
    yield "os cache", Case(varied, tables)
    tables = cached(kernel={"file": recorded_kernel(), "delays": "write"})
    yield "recorded kernel unused", Case("machine.memory.kernel", tables)
    noise = {"tick": FAST_TICK, "calls": {"kind": "sync", "broadcast_wait": {"duration": "3us"}}}
    busy = {"noise": noise, "scheduler": {"kind": "fifo", "switch_cost": "1us"}, "workload": BRIEF | {"threads": 3}}
    yield "recorded kernel", Case("machine.memory.kernel noise.tick.handler noise.calls.handler", tables | busy)
    tables = tables | {"machine": tables["machine"] | {"pipeline": {}}}
    yield "recorded kernel on a core", Case("machine.memory.kernel.cpi machine.pipeline.width", tables)
    partitions = {"p": {"ways": 2, "cores": 0}, "q": {"ways": 1, "first_way": 1, "tasks": ["thread 1"]}}
    hooked = CACHES["l2"] | {"shared_by": 2, "replacement": "srrip", "prefetcher": "stride", "partitions": partitions}
    tables = cached(caches=CACHES | {"l1d": CACHES["l1d"] | {"prefetcher": "next-line"}, "l2": hooked})
    varied = "l1d.prefetcher l2.replacement l2.prefetcher l2.partitions.p l2.partitions.q.tasks"
    yield "cache policies", Case(" ".join(f"machine.memory.caches.{key}" for key in varied.split()), tables)
    yield "numa", Case("machine.numa", cached() | on(2, memory=MEMORY, numa={"remote_latency": "90ns"}))
    tables = cached(call_graph={}, trace_cache={"traces": 16})
    yield "fetching", Case("machine.memory.call_graph machine.memory.trace_cache", tables)
    tables = cached() | on(2, memory=MEMORY, bus={}, dvfs={"kind": "compensate", "subframe": "3us"})
    yield "banks", Case("machine.memory.banks machine.bus.bandwidth", tables)
    stages = [{"work": "2us", "cpi": 2}, {"work": "1us", "cpi": 3, "references": 0.1}]
    tables = cached() | {"workload": BRIEF | {"profile": PROFILE | {"phases": stages}}}
    yield "stages", Case("workload.profile.cpi workload.profile.phases", tables)
    traced = cached() | {"workload": {"kind": "phases", "phases": 2, "work": "4us", "trace": TRACE}}
    yield "trace", Case("workload.trace", traced)
    tasks = {f"t{i}": {"profile": {"data": {"heap": {"size": f"{4 << i}KiB"}}}} for i in range(5)}
    shared = MEMORY | {"kind": "analytic", "caches": {"l2": CACHES["l2"] | {"shared_by": 2}}, "quantum": "10us"}
    tables = on(4, memory=shared) | {"workload": {"kind": "tasks", "duration": "200us", "tasks": tasks}}
    for kind in ("watch", "misses", "capacity", "hybrid"):
        turns = {"scheduler": {"kind": "round-robin", "time_slice": "20us"}}
        yield kind, Case("placement", tables | turns | {"placement": {"kind": kind, "interval": "50us"}})
    techniques = {
        "schedtask": {"epoch": "10us", "tmigrate_instructions": 10},
        "selective-offload": {},
        "flexsc": {"epoch": "10us", "linux_cost": "100ns"},
        "disaggregate-os": {"epoch": "10us"},
        "slicc": {"matched": 1, "fill_up": 4, "dilution": 5},
    }
    for kind, keys in techniques.items():
        tables = on(4, memory=MEMORY) | {"scheduler": {"kind": kind} | keys, "workload": SUPERFUNCTIONS}
        yield kind, Case("scheduler workload.programs.p.single_threaded workload.handlers.get.subsystem", tables)


WITHOUT_CACHES = dict((*_scheduling(), *_noise(), *_cores(), *_programs()))
WITH_CACHES = dict(_caches())

# What a key is changed to, where its type does not tell or it has no value yet.
_OTHER_VALUES = {
    "bandwidth": ["100MB/s"],
    "cores": [[0], [1], "0-1"],
    "cores_per_node": [2],
    "deadline": ["10us"],
    "duration": ["700us", "2us"],
    "events": [1],
    "factor": [1.2],
    "flush": ["3us"],
    "frame": [3],
    "groups": [[2], [4]],
    "housekeeping": [[0]],
    "steps": [1],
    "instructions": [900],
    "program": ["water-sp"],
    "interval": ["4us", "20us"],
    "kernel": ["2.6.24", "5.15", "gcc-like"],
    "levels": [[0.5, 1, 1.1, 2]],
    "offset": ["11us"],
    "offsets": [["1us", "90us"]],
    "pages": ["contiguous", "scattered"],
    "period": ["333us"],
    "power": [0.3],
    "prefetcher": ["next-line"],
    "replacement": ["fifo", "random"],
    "tasks": [["thread 1"], ["thread 0"]],
    "preset": ["alps"],
    "profile": [{"data": {"other": {"size": "4KiB"}}, "cpi": 3}],
    "rate": ["30kHz"],
    "shared": ["another"],
    "shared_by": ["all"],
    "size": [64, 100_000],
    "speed": [0.3],
    "subsystem": ["put"],
    "threads": [3, 9, 4],
    "threshold": ["10us", "50us"],
    "time_slice": ["200us", "1us"],
    "without": [["a"]],
    "work_frequency": ["1GHz"],
    "benchmark": ["find"],
    "longest_wait": ["1us"],
    "number": [7],
    "burst": [4],
    "stride": [64],
    "device": ["drum"],
    "preemption": [True, False],
    "code": [{"other": {"size": "4KiB"}}],
    "fill_up": [10**8],
    "S": [1],
    "data": [PROFILE["data"], {"other": {"size": "4KiB"}}],
    "calls": [{"get": 1}],
} | {key: ["disk"] for key in ("handler", "detours", "delays", "scheduler")}
_OTHER_VALUES |= {
    key: [DELAY] for key in ("signal", "signal_wait", "broadcast", "broadcast_wait", "unlock", "lock_unlock")
}


def other_values(table, key):
    """Yield values for a key, the mildest first. Some may be refused."""
    value, annotation = getattr(table, key), type(table).model_fields[key].annotation
    yield from _OTHER_VALUES.get(key, ())
    for each in (annotation, *get_args(annotation)):
        yield from get_args(each) if get_origin(each) is Literal else ()
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, Nanoseconds | Distribution):
        mean = value.reduced.mean if isinstance(value, Distribution) else value
        yield from (f"{round(mean * factor)}ns" for factor in (2, 0.1, 50, 0.001)) if mean else ("3us", "40us", "3ms")
    elif isinstance(value, Hertz):
        yield f"{value / 2}Hz"
    elif isinstance(value, int):
        yield from (value * 2, value // 2, value + 3, 1, value * 64, value - 3)
    elif isinstance(value, float) or (value is None and key in ("overlap", "share", "cpi", "references", "fetches")):
        yield from ((value or 0.2) * factor for factor in (0.5, 2, 10, 0.01, 1000))


def keys_of(table, path=()):
    """Yield each key of a table and of those within it: its path, its table and its name."""
    for key in type(table).model_fields:
        value = getattr(table, key)
        inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, tuple) else ()
        tables = [((*path, key, name), item) for name, item in inner] + [((*path, key), value)]
        tables = [(at, each) for at, each in tables if isinstance(each, Config) and not isinstance(each, Distribution)]
        if not tables or (key == "kernel" and key not in table.model_fields_set):
            yield (*path, key), table, key
            continue
        for at, each in tables:
            yield from keys_of(each, at)


def changed(scenario, path, value):
    """Return the scenario with another value at a path, which may lead through lists."""
    tables = inner = scenario.to_dict()
    for step in path[:-1]:
        inner = (
            inner[step]
            if isinstance(step, int)
            else inner.setdefault(step, {"kind": "cfs"} if step == "scheduler" else {})
        )
    inner[path[-1]] = value
    return jl.Scenario.of(tables)
