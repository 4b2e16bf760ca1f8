"""Earliest Eligible Virtual Deadline First, with the rules and default constants of Linux 6.12."""

from typing import Annotated

from pydantic import Field

from jitterlab.base.config import Count, Number, PositiveTime
from jitterlab.base.kinds import register
from jitterlab.base.units import parse_time
from jitterlab.engine.system import Hooks, System
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.balancing import Balancer, Rules
from jitterlab.parts.schedulers.eevdf_queue import Entity, Queue
from jitterlab.parts.schedulers.linux import LinuxScheduler, scaling_factor
from jitterlab.parts.schedulers.waking import WakePlacer


class _Run:
    """The queues of one run."""

    def __init__(self, config: "Eevdf", system: System) -> None:
        scale = scaling_factor(system) if config.scale_with_cores else 1
        self._system = system
        self._slice = int(config.base_slice) * scale
        self._tick_ns = int(config.tick)
        self.queues = [Queue(core, self._tick_ns) for core in range(system.cores)]
        self._movable_waiting: set[Entity] = set()
        self._moving: Entity | None = None  # taken off its queue for a new affinity, and about to be enqueued
        self._watch = False
        interval = config.balance_interval
        rules = Rules(
            config.tick,
            lambda cores: (cores * interval, 2 * cores * interval),
            config.busy_factor,
            config.imbalance,
            config.active_push,
        )
        self._balancer = Balancer(system, self.queues, rules, self._move)
        self._waking = WakePlacer(system, self.queues, config.imbalance)
        system.every(config.tick, self._tick)

    def _charge(self, queue: Queue) -> None:
        if queue.charge(self._system.now) and queue.waiters:
            self._system.reschedule(queue.core)

    def _push(self, queue: Queue, entity: Entity) -> None:
        queue.push(entity)
        if len(entity.task.cores) > 1:
            self._movable_waiting.add(entity)
            self._watch = self._balancer.spreads

    def _count(self, entity: Entity, sign: int) -> None:
        """Add a task to its queue's load, or take it off."""
        now, change = self._system.now, sign * entity.weight
        entity.queue.load += change
        entity.queue.usage.add(now, change)
        entity.usage.add(now, change)

    def _join(self, entity: Entity, queue: Queue, until_deadline: int) -> None:
        if queue is not entity.queue:
            now = self._system.now
            usage = entity.usage.at(now)
            entity.queue.usage.add(now, 0, -usage)
            queue.usage.add(now, 0, usage)
        self._charge(queue)
        queue.join(entity, until_deadline)

    def enqueue(self, task: Task, waker: int | None) -> None:
        entity = self._admit(task) if task.state is None else self._wake(task, waker)
        queue = entity.queue
        self._count(entity, +1)
        self._push(queue, entity)
        if self._preempts(entity, queue):
            self._system.reschedule(queue.core)

    def _admit(self, task: Task) -> Entity:
        queue, now = self.queues[self._balancer.idlest_core(task)], self._system.now
        time_slice = task.time_slice or self._slice
        entity = task.state = Entity(task, queue, time_slice, self._tick_ns)
        for usage in (entity.usage, queue.usage):  # a new task is taken to be busy until it shows otherwise
            usage.add(now, 0, entity.weight)
        self._join(entity, queue, entity.slice * entity.pace // 2)
        return entity

    def _wake(self, task: Task, waker: int | None) -> Entity:
        entity: Entity = task.state
        core, moving = entity.queue.core, entity is self._moving
        self._moving = None
        if entity.delayed:
            self._charge(entity.queue)
        if core not in task.cores:
            if entity.delayed:
                entity.delayed = False  # it has not worked off its lag, so it keeps it
                entity.queue.leave(entity)
            core = self._balancer.idlest_core(task)
        elif entity.delayed:
            return entity  # it never left
        elif len(task.cores) > 1 and not moving:
            core = self._waking.core_for(task, core, waker)
        self._join(
            entity, self.queues[core], entity.deadline - entity.virtual if moving else entity.slice * entity.pace
        )
        return entity

    def _preempts(self, entity: Entity, queue: Queue) -> bool:
        current = queue.current
        if current is None:
            return True
        if not queue.is_eligible(current):
            return queue.first() is entity
        sooner = entity.deadline < current.deadline
        if sooner and entity.slice < current.slice and queue.is_eligible(entity):
            queue.protected = False
        return sooner and not queue.protected and queue.first() is entity

    def _note_running(self, task: Task) -> None:
        if len(task.cores) > 1 and self._balancer.spreads:
            self._watch = True
            self._balancer.watch()

    def pick(self, core: int) -> Task | None:
        queue = self.queues[core]
        if not queue.waiters and self._movable_waiting:
            self._balancer.before_idling(core)
        if self._watch:
            self._balancer.watch()
        entity = queue.run_first(self._system.now)
        if entity is None:
            return None
        self._movable_waiting.discard(entity)
        return entity.task

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        queue, entity = self.queues[core], task.state
        entity.last_ran = now = self._system.now
        queue.charge(now)
        queue.current = None
        if runnable:
            self._push(queue, entity)
        else:
            self._dequeue(entity, queue)
        if self._balancer.pushes:
            self._balancer.finish_push(task if runnable else None, core)

    def _dequeue(self, entity: Entity, queue: Queue) -> None:
        task, now = entity.task, self._system.now
        self._count(entity, -1)
        if task.blocked and not queue.is_eligible(entity):
            queue.delay(entity)
            return
        queue.leave(entity)
        if task.ended:
            queue.usage.add(now, 0, -entity.usage.at(now))
        elif not task.blocked:
            self._moving = entity

    def withdraw(self, task: Task) -> bool:
        self._take_off(task.state)
        self._moving = task.state
        return True

    def _take_off(self, entity: Entity) -> None:
        self._charge(entity.queue)
        self._movable_waiting.discard(entity)
        self._count(entity, -1)
        entity.queue.remove(entity)
        entity.queue.leave(entity)

    def _move(self, task: Task, source: int, target: int) -> None:
        entity = task.state
        self._take_off(entity)
        self._join(entity, self.queues[target], entity.deadline - entity.virtual)
        self._count(entity, +1)
        self._push(entity.queue, entity)

    def _tick(self) -> None:
        now = self._system.now
        for queue in self.queues:
            if self._movable_waiting:
                self._balancer.tick(queue.core)
            current = queue.current
            if queue.waiters and (
                current is None or queue.charge(now) or not (queue.protected or queue.is_eligible(current))
            ):
                self._system.reschedule(queue.core)


@register("eevdf")
class Eevdf(LinuxScheduler):
    """Of the tasks that have had no more than their share, each core runs the one whose slice is due first.

    With `scale_with_cores`, `base_slice` is multiplied by 1 + floor(log2(cores)), up to 8 cores. A task may ask for
    its own `time_slice`. A slice's end is noticed at the next `tick`. `balance_interval` is for each core of a domain.
    """

    _keys_read = ("nice", "time_slice", "groups")

    tick: PositiveTime = parse_time("1ms")
    base_slice: PositiveTime = parse_time("0.7ms")
    scale_with_cores: bool = True
    balance_interval: PositiveTime = parse_time("1ms")
    busy_factor: Count = 16
    imbalance: Annotated[Number, Field(ge=1)] = 1.17
    active_push: bool = True

    def _queues_of_a_run(self) -> Hooks:
        return _Run(self, self.system)
