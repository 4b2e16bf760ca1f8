"""The machine to place programs on: this one, a preset's, or the user's."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from jitterlab.base.config import dotted
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.probes.cpus import choose_cpus
from jitterlab.probes.topology import read_topology
from jitterlab.simulation import presets
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.scenario import Scenario

_CYCLES = {1: 0, 2: 12, 3: 40}  # assumed, by level; the first level's are part of a program's own CPI
_FURTHER_CYCLES, _MEMORY_LATENCY = 100, "80ns"
_OF_A_CACHE: dict[str, object] = {"prefetcher": None, "partitions": {}}
_LEFT_OUT = ("numa", "dvfs", "jitter_estimator", "power")
_DETAILED_ONLY = {"os_cache": None, "prefetch": False, "pinning": False, "call_graph": None, "trace_cache": None}


class Target(NamedTuple):
    """A machine with analytic memory, and the CPUs that stand for each of its cores."""

    machine: Machine
    cpus: list[tuple[int, ...]]
    warnings: list[str]


def _this_machine(cpus: object) -> Target:
    topology = read_topology(choose_cpus(cpus, None))
    caches = {
        cache.name: cache._asdict() | {"shared_by": sharers, "latency": _CYCLES.get(cache.level, _FURTHER_CYCLES)}
        for cache, sharers in topology.sharers.items()
    }
    table = {"cores": len(topology.cpus), "memory": {"caches": caches, "latency": _MEMORY_LATENCY}}
    machine = Machine.of(table | ({"frequency": f"{topology.frequency_hz}Hz"} if topology.frequency_hz else {}))
    assumed = (
        f"Linux gives no latencies or bandwidth. Unless --set says otherwise, the l2 takes {_CYCLES[2]} cycles and the "
        f"l3 {_CYCLES[3]} at {machine.frequency / 1e9:.3g} GHz, and memory {_MEMORY_LATENCY}, with no bandwidth limit."
    )
    return Target(machine, topology.cpus, [*topology.warnings, assumed])


def _named_machine(machine: object) -> Machine:
    name = shown(os.fspath(machine)) if isinstance(machine, str | os.PathLike) else "That machine"
    if isinstance(machine, str | os.PathLike):
        if not os.path.isfile(machine) and machine in presets.names():
            machine = Scenario.preset(machine)
        elif os.path.exists(machine):
            machine = Scenario.load(machine)
        else:
            raise InputError(f"{name}: no such file or preset. {suggest(machine, presets.names(), 'presets')}")
    if isinstance(machine, Scenario):
        for key in machine.parts:
            raise InputError(f"{dotted('parts', key)}: placement simulates the caches alone. Remove it, or use sweep.")
        machine = machine._machine
    if isinstance(machine, dict):
        machine = Machine.of(machine)
    if not isinstance(machine, Machine):
        raise InputError(f"{shown(machine)} is not a machine. Give a preset's name, a scenario or a Machine.")
    if machine.memory is None or not machine.memory.caches:
        raise InputError(f"{name} has no caches. Give a machine with [machine.memory], such as core2-quad.")
    return machine


def target_of(machine: object, cpus: object, changes: Mapping[str, Any]) -> Target:
    """Return this machine or the named one, with `changes` at dotted paths."""
    if machine is None:
        chosen, threads, warnings = _this_machine(cpus)
    elif cpus is not None:
        raise InputError("--cpus chooses among this machine's CPUs, and --machine names another. Give one of them.")
    else:
        chosen, threads, warnings = _named_machine(machine), [], []
    for key in changes:
        if not key.startswith("machine."):
            raise InputError(f"{shown(key)} is not a key of the machine. Give one such as machine.memory.latency.")
    chosen = _named_machine(Scenario(machine=chosen).update(changes))
    if threads and chosen.cores != len(threads):
        raise InputError(f"This machine offers {len(threads)} cores, not {chosen.cores}. Choose some with --cpus.")
    assert chosen.memory is not None
    for key in (key for key in ("core_types", "smt") if getattr(chosen, key)):
        raise InputError(f"machine.{key}: placement takes cores to be alike and apart. Remove it, or use sweep.")
    if chosen.bus and chosen.bus.tells_cores_apart:
        raise InputError("machine.bus.arbiter: placement takes cores to be alike. Remove it, or use sweep.")
    ignored = [f"memory.{key}" for key in _DETAILED_ONLY if getattr(chosen.memory, key)]
    ignored += [key for key in _LEFT_OUT if getattr(chosen, key)]
    caches = chosen.memory.caches
    ignored += [f"memory.caches.{name}.{key}" for name in caches for key in _OF_A_CACHE if getattr(caches[name], key)]
    if ignored:
        warnings.append(f"Placement leaves out the machine's {' and '.join(ignored)}.")
    # Programs are processes apart, and one beside its copy must not fight with it over lines.
    analytic = {"kind": "analytic", "sample": 1, "interval": None, "quantum": None, "transfer": 0}
    plain = {name: cache.model_copy(update=_OF_A_CACHE) for name, cache in caches.items()}
    memory = chosen.memory.model_copy(update=_DETAILED_ONLY | analytic | {"caches": plain})
    chosen = chosen.model_copy(update={"memory": memory, "groups": ()} | dict.fromkeys(_LEFT_OUT))
    return Target(chosen, threads or [(core,) for core in range(chosen.cores)], warnings)
