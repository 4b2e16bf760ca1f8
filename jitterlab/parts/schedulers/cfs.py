"""The Completely Fair Scheduler, with the rules and default constants of Linux 2.6.24, 2.6.32, or 4.0 to 6.5."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Annotated, Literal, Self, cast

from pydantic import Field, PlainValidator, model_validator

from jitterlab.base.config import Count, Number, PositiveTime, Time
from jitterlab.base.kinds import register
from jitterlab.base.units import parse_time
from jitterlab.engine.system import Hooks, System
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.balancing import Balancer, Rules
from jitterlab.parts.schedulers.cfs_kernels import as_kernel, defaults_of, is_later, version_of
from jitterlab.parts.schedulers.decay import Decayed
from jitterlab.parts.schedulers.linux import LinuxScheduler, scaling_factor
from jitterlab.parts.schedulers.waking import WakePlacer
from jitterlab.parts.schedulers.weights import NICE_0_WEIGHT, weight_of


class _Entity:
    """A task's standing. Its virtual runtime grows with all its time on a core, detours included."""

    __slots__ = ("cores", "last_ran", "movable", "pace", "queue", "usage", "virtual", "weight")

    def __init__(self, task: Task, queue: "_Queue") -> None:
        self.weight = weight_of(task.nice)
        self.pace = NICE_0_WEIGHT / self.weight
        self.cores = task.cores  # as last seen, to notice a change
        self.movable = False
        self.queue = queue
        self.virtual = 0.0
        self.last_ran = -(10**18)
        self.usage = Decayed()  # only later kernels keep it


class _Queue:
    """One core's tasks, in order of virtual runtime and then of arrival."""

    __slots__ = ("charged_until", "core", "current", "floor", "heap", "load", "turn_start")

    def __init__(self, core: int) -> None:
        self.core = core
        self.heap: list[tuple[float, int, Task]] = []
        self.current: _Entity | None = None
        self.load = 0
        self.floor = 0.0
        self.charged_until = 0
        self.turn_start = 0

    def charge(self, now: int) -> None:
        current = self.current
        if current is not None:
            current.virtual = least = current.virtual + (now - self.charged_until) * current.pace
            self.charged_until = now
            if self.heap and self.heap[0][0] < least:
                least = self.heap[0][0]
            if least > self.floor:
                self.floor = least

    def waiting(self) -> Iterator[tuple[Task, int]]:
        return ((task, task.state.last_ran) for *_, task in reversed(self.heap))

    def usual_load(self, now: int) -> float:
        return self.load

    def count(self, entity: _Entity, change: int, now: int) -> None:
        """Add a task's weight to the load, or take it off."""
        self.load += change


class _DecayingQueue(_Queue):
    """A later kernel's queue, which the balancer knows by its decayed load."""

    __slots__ = ("usage",)

    def __init__(self, core: int) -> None:
        super().__init__(core)
        self.usage = Decayed()

    def usual_load(self, now: int) -> float:
        return self.usage.at(now)

    def count(self, entity: _Entity, change: int, now: int) -> None:
        self.load += change
        self.usage.add(now, change)
        entity.usage.add(now, change)


class _Run:
    """The queues of one run, under 2.6.24 or 2.6.32."""

    _queue_type = _Queue

    def __init__(self, config: "Cfs", system: System) -> None:
        scale = scaling_factor(system, capped=is_later(config.kernel)) if config.scale_with_cores else 1
        self._system = system
        self._latency = config.latency * scale
        self._min_granularity = config.min_granularity * scale
        self._wakeup_granularity = config.wakeup_granularity * scale
        self._sleeper_credit = config.sleeper_credit * self._latency
        self._wake_imbalance = 1 + (config.imbalance - 1) / 2
        self._queues = [self._queue_type(core) for core in range(system.cores)]
        self._tickets = itertools.count()
        self._movable_waiting = 0
        # In 2.6.24 children run first, and weights leave the granularity alone.
        self._early_kernel = version_of(config.kernel) == (2, 6, 24)
        self._start_debit = config.start_debit
        self._watch = False
        self._interval = config.balance_interval
        rules = Rules(config.tick, self._intervals, config.busy_factor, config.imbalance, config.active_push)
        self._balancer = Balancer(system, self._queues, rules, self._move)
        system.every(config.tick, self._tick)

    def _intervals(self, cores: int) -> tuple[int, int]:
        return self._interval, 4 * self._interval

    def _slice(self, queue: _Queue, weight: int, tasks: int) -> float:
        return max(self._latency, tasks * self._min_granularity) * weight / queue.load

    def _push(self, queue: _Queue, task: Task) -> None:
        heapq.heappush(queue.heap, (task.state.virtual, next(self._tickets), task))
        self._movable_waiting += task.state.movable

    def _wake_core(self, task: Task, previous: int, waker: int | None) -> int:
        if waker is None or waker == previous or waker not in task.cores:
            return previous
        here, there = self._queues[waker].load, self._queues[previous].load
        return waker if not here or here + task.state.weight <= self._wake_imbalance * there else previous

    def enqueue(self, task: Task, waker: int | None) -> None:
        entity = task.state
        if entity is None:
            entity = self._admit(task, waker)
            queue = entity.queue
        else:
            queue = entity.queue
            if entity.cores is not task.cores:
                self._note_affinity(task)
                if queue.core not in task.cores:
                    queue = self._queues[self._balancer.idlest_core(task)]
            elif entity.movable:
                queue = self._queues[self._wake_core(task, queue.core, waker)]
            if queue.current is not None:
                queue.charge(self._system.now)
            if queue is not entity.queue:
                self._rebase(entity, queue)
            queue.count(entity, entity.weight, self._system.now)
            if entity.virtual < queue.floor - self._sleeper_credit:
                entity.virtual = queue.floor - self._sleeper_credit
        self._push(queue, task)
        current = queue.current
        if current is None or current.virtual - entity.virtual > self._wakeup_granularity * (
            1 if self._early_kernel else entity.pace
        ):
            self._system.reschedule(queue.core)

    def _admit(self, task: Task, parent_core: int | None) -> _Entity:
        queue = self._queues[self._balancer.idlest_core(task)]
        entity = task.state = _Entity(task, queue)
        self._note_affinity(task)
        queue.charge(self._system.now)
        queue.count(entity, entity.weight, self._system.now)
        tasks = len(queue.heap) + (queue.current is not None) + 1
        entity.virtual = queue.floor + self._start_debit * self._slice(queue, entity.weight, tasks) * entity.pace
        parent = queue.current
        if self._early_kernel and parent_core == queue.core and parent and parent.virtual < entity.virtual:
            parent.virtual, entity.virtual = entity.virtual, parent.virtual
            self._system.reschedule(queue.core)
        return entity

    def _note_affinity(self, task: Task) -> None:
        task.state.cores, task.state.movable = task.cores, len(task.cores) > 1
        self._watch |= task.state.movable and self._balancer.spreads

    def _note_running(self, task: Task) -> None:
        if len(task.cores) > 1 and self._balancer.spreads:
            self._watch = True
            self._balancer.watch()

    def pick(self, core: int) -> Task | None:
        queue = self._queues[core]
        if self._watch:
            self._balancer.watch()
        if not queue.heap:
            if self._movable_waiting:
                self._balancer.before_idling(core)
            if not queue.heap:
                return None
        task = heapq.heappop(queue.heap)[2]
        queue.current = task.state
        queue.charged_until = queue.turn_start = self._system.now
        self._movable_waiting -= task.state.movable
        return task

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        queue, entity = self._queues[core], task.state
        entity.last_ran = now = self._system.now
        queue.charge(now)
        queue.current = None
        if runnable:
            if entity.cores is not task.cores:
                self._note_affinity(task)
            self._push(queue, task)
        else:
            queue.count(entity, -entity.weight, now)
        if self._balancer.pushes:
            self._balancer.finish_push(task if runnable else None, core)

    def withdraw(self, task: Task) -> bool:
        task.state.queue.charge(self._system.now)
        self._remove(task.state.queue, task)
        return True

    def _remove(self, queue: _Queue, task: Task) -> None:
        entity = task.state
        queue.heap = [entry for entry in queue.heap if entry[2] is not task]
        heapq.heapify(queue.heap)
        queue.count(entity, -entity.weight, self._system.now)
        self._movable_waiting -= entity.movable

    def _tick(self) -> None:
        now = self._system.now
        for core, queue in enumerate(self._queues):
            if self._movable_waiting:
                self._balancer.tick(core)
            if queue.heap and (queue.current is None or self._turn_is_over(queue, queue.current, now)):
                self._system.reschedule(core)

    def _turn_is_over(self, queue: _Queue, current: _Entity, now: int) -> bool:
        return now - queue.turn_start > self._slice(queue, current.weight, len(queue.heap) + 1)

    def _rebase(self, entity: _Entity, queue: _Queue) -> None:
        """Keep a task's distance from the floor as it changes queue."""
        entity.queue.charge(self._system.now)
        queue.charge(self._system.now)
        entity.virtual += queue.floor - entity.queue.floor
        entity.queue = queue

    def _move(self, task: Task, source: int, target: int) -> None:
        queue = self._queues[target]
        self._rebase(task.state, queue)
        self._remove(self._queues[source], task)
        queue.count(task.state, task.state.weight, self._system.now)
        self._push(queue, task)


class _LaterRun(_Run):
    """Under 4.0 to 6.5, load decays, a waking task seeks an idle core, and a task far ahead yields before its time."""

    _queue_type = _DecayingQueue

    def __init__(self, config: "Cfs", system: System) -> None:
        super().__init__(config, system)
        self._waking = WakePlacer(system, self._queues, config.imbalance)
        self._least_slice = self._min_granularity if version_of(config.kernel) >= (5, 10) else 0

    def _intervals(self, cores: int) -> tuple[int, int]:
        return cores * self._interval, 2 * cores * self._interval

    def _slice(self, queue: _Queue, weight: int, tasks: int) -> float:
        return max(super()._slice(queue, weight, tasks), self._least_slice)

    def _turn_is_over(self, queue: _Queue, current: _Entity, now: int) -> bool:
        queue.charge(now)
        ran, length = now - queue.turn_start, self._slice(queue, current.weight, len(queue.heap) + 1)
        return ran > length or (ran >= self._min_granularity and current.virtual - queue.heap[0][0] > length)

    def _wake_core(self, task: Task, previous: int, waker: int | None) -> int:
        return self._waking.core_for(task, previous, waker)

    def _carry_usage(self, queue: _Queue, usage: float) -> None:
        cast(_DecayingQueue, queue).usage.add(self._system.now, 0, usage)

    def _admit(self, task: Task, parent_core: int | None) -> _Entity:
        entity = super()._admit(task, parent_core)
        entity.usage.add(self._system.now, 0, entity.weight)  # a new task is taken to be busy until it shows otherwise
        self._carry_usage(entity.queue, entity.weight)
        return entity

    def _rebase(self, entity: _Entity, queue: _Queue) -> None:
        usage = entity.usage.at(self._system.now)
        self._carry_usage(entity.queue, -usage)
        self._carry_usage(queue, usage)
        super()._rebase(entity, queue)

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        super().stopped(task, core, runnable)
        if task.ended:
            self._carry_usage(task.state.queue, -task.state.usage.at(self._system.now))


@register("cfs")
class Cfs(LinuxScheduler):
    """Each core runs the task with the least virtual runtime, so tasks share it by the weights of their nice values.

    With `scale_with_cores`, the latency and both granularities are multiplied by 1 + floor(log2(cores)), in
    kernels from 4.0 on up to 8 cores. A slice's end is noticed at the next `tick`. `sleeper_credit` is in latencies.
    A `kernel`, which is 2.6.24, 2.6.32 or 4.0 to 6.5, brings its own rules and defaults for the other keys.
    With `active_push`, a busy core gives up its running task once pulling from it has kept failing.
    With `start_debit`, a new task starts one slice behind the others.
    """

    _keys_read = ("nice", "groups")

    kernel: Annotated[Literal["2.6.24", "2.6.32"] | str, PlainValidator(as_kernel)] = "2.6.32"
    tick: PositiveTime = parse_time("1ms")
    latency: PositiveTime = parse_time("5ms")
    min_granularity: PositiveTime = parse_time("1ms")
    wakeup_granularity: Time = parse_time("1ms")
    sleeper_credit: Annotated[Number, Field(ge=0)] = 0.5
    scale_with_cores: bool = True
    balance_interval: PositiveTime = parse_time("1ms")
    busy_factor: Count = 64
    imbalance: Annotated[Number, Field(ge=1)] = 1.25
    active_push: bool = True
    start_debit: bool = True

    @model_validator(mode="after")
    def _take_kernels_defaults(self) -> Self:
        # They do not count as given, so that changing `kernel` later changes them too.
        defaults = defaults_of(self.kernel)
        self.__dict__.update({key: value for key, value in defaults.items() if key not in self.model_fields_set})
        return self

    def _queues_of_a_run(self) -> Hooks:
        return (_LaterRun if is_later(self.kernel) else _Run)(self, self.system)
