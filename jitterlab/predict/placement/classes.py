"""Each program alone, beside each other one, and beside two standard probes that tell its class."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from jitterlab.predict.placement.cliffs import Cliffs, Estimate
from jitterlab.predict.placement.steady import Pace
from jitterlab.simulation.machine import Machine
from jitterlab.workloads.profile import MAX_REGION_BYTES, Profile

NOTICEABLE_SENSITIVITY, NOTICEABLE_PRESSURE = 0.05, 0.10
_MISSES_ANYWAY = 0.75  # the share of its misses beside a stream that a poison program has alone


class Character(NamedTuple):
    """A program's class, and the figures behind it."""

    kind: str
    sensitivity: float  # its slowdown beside a stream
    pressure: float  # the slowdown beside it of a program that rereads half of the cache


def probes(machine: Machine) -> list[Profile]:
    """Return a program that streams, and one that rereads half of the last level."""
    assert machine.memory is not None
    last = machine.memory.caches[machine.memory.last_level]
    stream = {"size": min(64 * last.size, MAX_REGION_BYTES), "pattern": "loop", "stride": last.line}
    half = {"size": max(last.size // 2, last.line), "stride": last.line}
    return [
        Profile.of({"references": 0.1, "overlap": 0.75, "data": {"stream": stream}}),
        Profile.of({"references": 0.01, "overlap": 0, "data": {"half": half}}),
    ]


class Pairs:
    """Runs two programs on cores that share only the last level, or by turns on one core if no cores share it."""

    def __init__(self, cliffs: Cliffs, machine: Machine, *, with_bandwidth: bool) -> None:
        assert machine.memory is not None
        self._cliffs, sharers = cliffs, machine._cores_a_cache
        self.by_turns = sharers == 1
        caches = {
            name: cache.model_copy(update={"shared_by": 2 if cache.sharers(machine.cores) >= sharers > 1 else 1})
            for name, cache in machine.memory.caches.items()
        }
        bus, bandwidth = (machine.bus, machine.memory.bandwidth) if with_bandwidth else (None, None)
        memory = machine.memory.model_copy(update={"caches": caches, "bandwidth": bandwidth})
        self._machine = machine.model_copy(update={"cores": 2, "memory": memory, "bus": bus})

    def alone(self, program: int) -> Pace:
        return self._cliffs.run(self._machine, ((program,),), False)[program].pace

    def together(self, one: int, other: int, *, check: bool = True) -> tuple[Estimate, Estimate]:
        mapping = ((one, other),) if self.by_turns else ((one,), (other,))
        found = self._cliffs.run(self._machine, mapping, self.by_turns, check=check)
        return found[one], found[other]


def characters(pairs: Pairs, programs: Sequence[int], stream: int, victim: int) -> list[Character]:
    """Class each program by its own nature, whatever the others are."""
    found, victim_alone = [], pairs.alone(victim)
    for program in programs:
        alone, attacked = pairs.alone(program), pairs.together(program, stream)[0].known
        sensitivity = max(attacked.cpi / alone.cpi - 1, 0)
        pressure = max(pairs.together(program, victim)[1].known.cpi / victim_alone.cpi - 1, 0)
        suffers = sensitivity >= NOTICEABLE_SENSITIVITY or math.isnan(sensitivity)  # it is at a cliff
        if pressure >= NOTICEABLE_PRESSURE and (not suffers or alone.mpki >= _MISSES_ANYWAY * attacked.mpki):
            kind = "poison"
        else:
            kind = "vulnerable" if suffers else "neutral"
        found.append(Character(kind, sensitivity, pressure))
    return found
