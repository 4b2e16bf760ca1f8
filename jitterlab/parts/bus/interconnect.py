"""The bus and main memory's channel: finite bandwidth, and the delay of waiting for it."""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

import numpy as np
import simpy

from jitterlab.engine.clock import BUS_RANK, Alarm, Process
from jitterlab.engine.memory import Traffic
from jitterlab.parts.bus.arbiter import BusArbiter, BusDemand, Floats, MeanValue, checked_waits
from jitterlab.parts.bus.bandwidth import bytes_a_nanosecond

_USUAL_TRANSFER = 64  # bytes; for traffic that is all writes, which wait too when the channel is full


class Interconnect:
    """The bus and the memory channel of one run.

    Each quantum, and whenever a core's demand jumps, the arbiter turns the present traffic into a wait for each
    transfer. A batch pays that for all of its transfers.
    """

    def __init__(
        self,
        env: simpy.Environment,
        bandwidths: tuple[str | None, str | None],
        latency: int,
        cores: int,
        quantum: int,
        arbiter: BusArbiter | None = None,
    ) -> None:
        """`bandwidths` are those of the bus and of main memory."""
        self.delay_ns = [0] * cores  # that each core's tasks have been charged, in all
        self.interference_ns = [0.0] * cores  # the part of it that detours, kernel delays and `foreign` cores caused
        self.foreign = [False] * cores
        self.messages = 0
        self.limited = bool(quantum and any(bandwidths))  # otherwise `carry` is never called
        self._env, self._latency, self._quantum = env, latency, quantum
        self._bus_ns, self._memory_ns = (  # a byte
            1 / bytes_a_nanosecond(each) if each else 0.0 for each in bandwidths
        )
        self._bus_bytes = self._memory_bytes = self._in_delays_ns = 0
        self._owed_ns = [0.0] * cores
        self._departures: list[int] = []
        self._asleep: Alarm | None = None
        if self.limited:
            from jitterlab.parts.bus import queueing

            self._sources, self._queueing = queueing.sources_of(cores), queueing
            self._ask: Callable[..., tuple[float, float]]
            if arbiter is None or type(arbiter) is MeanValue:  # all of it is compiled
                self._ask, self._arbitrate = queueing.ask, queueing.arbitrate
            else:
                self._arbiter, self._ask, self._arbitrate = arbiter, self._ask_plug_in, self._arbitrate_by_plug_in
            env.process(self._each_quantum())

    def carry(self, core: int, now: int, time_ns: int, traffic: Traffic, waits: bool, is_delay: bool = False) -> int:
        """Take the traffic of a batch that would last `time_ns` alone, and return its queueing delay.

        A detour's length is fixed, so it never `waits`. It is known only once it is over, and loads the bus then.
        A kernel delay waits, but as a part of its own time, and others suffer from it as from a detour.
        """
        transfers, on_bus, to_memory = traffic
        self._bus_bytes += on_bus
        self._memory_bytes += to_memory
        if self._asleep:
            self._asleep.ring_now()
            self._asleep = None
        if self._departures and self._departures[0] < now:
            while self._departures and self._departures[0] < now:
                heappop(self._departures)
            self._arbitrate(self._sources, now)
        delay, interference = self._ask(
            self._sources,
            core if waits else core + len(self.delay_ns),
            now if waits else now + time_ns,
            max(time_ns, 1),
            float(transfers or max(on_bus / _USUAL_TRANSFER, 1)),
            on_bus * self._bus_ns,
            to_memory * self._memory_ns,
            self.foreign[core] or is_delay or not waits,
        )
        if not (waits and (transfers or on_bus)):
            return 0
        whole, self._owed_ns[core] = divmod(delay + self._owed_ns[core], 1)
        if is_delay:
            self._in_delays_ns += int(whole)
        else:
            self.delay_ns[core] += int(whole)
            self.interference_ns[core] += interference
        return int(whole)

    def expect_departure(self, core: int) -> None:
        """Arbitrate anew once a core's present batch is over, since it may then ask for no more."""
        heappush(self._departures, int(self._sources["until"][core]))

    def send(self, deliver: Callable[[], None]) -> None:
        """Deliver a message after the latency, or at once if there is none. It does not queue behind lines."""
        self.messages += 1
        if self._latency:
            Alarm(self._env, self._latency, BUS_RANK).callbacks.append(lambda _: deliver())
        else:
            deliver()

    def summary(self, runtime: int) -> dict[str, float]:
        """Return the run's summary keys."""
        busy = {"bus": (self._bus_bytes, self._bus_ns), "memory": (self._memory_bytes, self._memory_ns)}
        return {"bus_delay_ns": float(sum(self.delay_ns) + self._in_delays_ns)} | {
            f"{name}_busy_share": min(moved * each_ns / max(runtime, 1), 1.0)  # batches run ahead of the clock
            for name, (moved, each_ns) in busy.items()
            if each_ns
        }

    def _ask_plug_in(self, sources: Any, number: int, now: int, *batch: Any) -> tuple[float, float]:
        if self._queueing.note(sources, number, now, *batch):
            self._arbitrate(sources, now)
        return self._queueing.delay_of(sources, number, now, *batch[:-1])

    def _arbitrate_by_plug_in(self, sources: Any, now: int) -> bool:
        """Do what `queueing.arbitrate` does, with the arbiter's waits."""
        cores, active, foreign = len(self.delay_ns), sources["until"] >= now, sources["is_foreign"]
        sources["assumed"] = np.where(active[:, None], sources["load"], -1.0)
        waits = own = self._waits(active, now)
        if (active & foreign).any():
            own = np.where(foreign[:cores], waits, self._waits(active & ~foreign, now))
        sources["wait_ns"][:cores], sources["own_wait_ns"][:cores] = waits, own
        return bool(active.any())

    def _waits(self, active: Any, now: int) -> Floats:
        sources, cores = self._sources, len(self.delay_ns)
        waits = np.zeros(cores)
        for column, (name, limited) in enumerate((("bus", self._bus_ns), ("memory", self._memory_ns))):
            if limited and active[:cores].any():
                loads, rates, used = sources["load"][:, column] * active, sources["rate"] * active, sources["used_ns"]
                tasks = loads[:cores], rates[:cores], used[:cores, column].copy()
                demand = BusDemand(name, now, *tasks, loads[cores:], rates[cores:])  # type: ignore[arg-type]
                waits = np.maximum(waits, checked_waits(self._arbiter, demand))
        return waits

    def _each_quantum(self) -> Process:
        while True:
            yield Alarm(self._env, self._quantum, BUS_RANK)
            if not self._arbitrate(self._sources, int(self._env.now)):
                self._asleep = Alarm(self._env, None, BUS_RANK)
                yield self._asleep
