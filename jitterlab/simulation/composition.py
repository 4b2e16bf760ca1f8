"""Build the cores, memory, bus and threads that a scenario names."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import simpy

from jitterlab.base.streams import Streams
from jitterlab.engine import ledger
from jitterlab.engine.clock import CoreAlarms
from jitterlab.engine.core import Core
from jitterlab.engine.events import Events
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.threads import Threads
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.timeline import Cursors, detours_of, rewind
from jitterlab.parts.bus.part import Bus, Interconnect
from jitterlab.parts.memory.config import Memory
from jitterlab.parts.memory.interface import MemorySystem
from jitterlab.parts.memory.references import TaskReferences
from jitterlab.simulation.features import Run
from jitterlab.simulation.machine import Machine

if TYPE_CHECKING:
    from jitterlab.simulation.scenario import Scenario


def compose(scenario: "Scenario", noise: NoiseModel, streams: Streams, events: Events, ideal: bool) -> Run:
    """Return one run's parts, at time zero."""
    machine, env = scenario._machine, simpy.Environment()
    emitters = noise.emitters(streams)
    cursors = Cursors.allocate(emitters, machine.cores)
    rewind(emitters, cursors, 0, machine.cores)

    memory, references, quantum, bandwidth = None, None, 0, None
    if config := machine._memory:
        memory = memory_system(config, machine, streams.key("memory"))
        references = TaskReferences(memory, config.kernel, streams.key("references"), machine._work_factor)
        quantum, bandwidth = config.quantum_ns, config.bandwidth
    bus = Interconnect(env, machine.bus or Bus(), bandwidth, machine.cores, quantum)
    threads = Threads(env, machine, scenario.scheduler, emitters, events, ideal, references, scenario._cores_per_node)
    threads.delays.add_to_calls(noise, streams)

    build: Callable[..., Core] = Core
    if memory or (machine.dvfs and not ideal):
        in_kernel = [account == ledger.SCHEDULING for account in range(ledger.FIRST_SOURCE)] + noise.in_kernel
        spreads = config is not None and config.kind == "analytic"
        build = partial(PacedCore, memory=memory, quantum=quantum, bus=bus, in_kernel=in_kernel, spreads_stalls=spreads)
    cores, alarms = threads.dispatcher.hardware, CoreAlarms(env, machine.cores)
    for number in range(machine.cores):
        detours = detours_of(emitters, cursors, number)
        if machine._warm_up_ns:
            detours = _postponed(detours, machine._warm_up_ns)
        cores.append(build(env, alarms, number, threads.dispatcher, detours, len(noise.names), events))
    return Run(env, scenario, machine, noise, streams, events, threads, cores, memory, bus, ideal)


def _postponed(detours: Iterator[list[int]], start: int) -> Iterator[list[int]]:
    """Begin a core's timeline at `start`, in place of time zero."""
    for arrival, begin, end, source in detours:
        yield [start + max(arrival, 0), start + max(begin, 0), start + max(end, 0), source]


def memory_system(config: Memory, machine: Machine, key: int) -> MemorySystem:
    """Return empty caches of the config's kind."""
    # Each kind has kernels of its own, which a run without it should not load.
    if config.kind == "analytic":
        from jitterlab.parts.memory.analytic import AnalyticMemory

        return AnalyticMemory(config, machine.cores, machine.frequency, key)
    from jitterlab.parts.memory.detailed import DetailedMemory

    return DetailedMemory(config, machine.cores, machine.frequency, key)
