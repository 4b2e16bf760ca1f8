"""The Completely Fair Scheduler, with the rules and default constants of Linux 2.6.24, 2.6.32, or 4.0 to 6.5."""

import heapq
import itertools
from typing import Annotated, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from jitterlab.base.config import Count, Number, PositiveTime, Time
from jitterlab.base.kinds import register
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.cfs_kernels import as_kernel, defaults_of, is_later, version_of
from jitterlab.parts.schedulers.cfs_rq import CfsRq, SchedEntity
from jitterlab.parts.schedulers.linux import Imbalance, LinuxScheduler
from jitterlab.parts.schedulers.waking import WakePlacer

_WrittenKernel = (
    Annotated[str, Field(pattern=r"^(2\.6\.(24|32)|[45]\.[0-9]+|6\.[0-5])([^0-9].*)?$")]
    | Annotated[float, Field(ge=4, le=6.5)]
)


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

    kernel: Annotated[Literal["2.6.24", "2.6.32"] | str, PlainValidator(as_kernel, _WrittenKernel)] = "2.6.32"
    latency: PositiveTime = "5ms"
    min_granularity: PositiveTime = "1ms"
    wakeup_granularity: Time = "1ms"
    sleeper_credit: Annotated[Number, Field(ge=0)] = 0.5
    busy_factor: Count = 64
    imbalance: Imbalance = 1.25
    start_debit: bool = True

    @model_validator(mode="after")
    def _take_kernels_defaults(self) -> Self:
        # They do not count as given, so that changing `kernel` later changes them too.
        defaults = defaults_of(self.kernel)
        self.__dict__.update({key: value for key, value in defaults.items() if key not in self.model_fields_set})
        return self

    def setup(self) -> None:
        # From 4.0 on, load decays, a waking task seeks an idle core, and a task far ahead yields before its time.
        system, later, version = self.system, is_later(self.kernel), version_of(self.kernel)
        scale = self._scaling_factor(capped=later)
        self.run_queues = [CfsRq(core, tracks_load=later) for core in range(system.cores)]
        latency, self._min_granularity = self.latency * scale, self.min_granularity * scale
        self._wakeup_granularity = self.wakeup_granularity * scale
        self._sleeper_credit = self.sleeper_credit * latency
        self._slice_terms = latency, self._min_granularity, self._min_granularity if version >= (5, 10) else 0
        self._is_2_6_24 = version == (2, 6, 24)  # children run first, and weights leave the granularity alone
        self._tickets = itertools.count()
        self._balance(self.run_queues, self._move, by_span=later)
        self._select_core = WakePlacer(system, self.run_queues, self.imbalance).core_for if later else self._wake_affine
        system.every(self.tick, self._tick)

    def _sched_slice(self, rq: CfsRq, weight: int, tasks: int) -> float:
        latency, granularity, least = self._slice_terms
        length = (latency if latency > tasks * granularity else tasks * granularity) * weight / rq.load
        return length if length > least else least

    def _push(self, rq: CfsRq, task: Task) -> None:
        heapq.heappush(rq.timeline, (task.state.vruntime, next(self._tickets), task))
        if len(task.cores) > 1:
            self._balancer.add_movable(task)

    def _wake_affine(self, task: Task, previous: int, waker: int | None) -> int:
        if waker is None or waker == previous or waker not in task.cores:
            return previous
        here, there = self.run_queues[waker].load, self.run_queues[previous].load
        return waker if not here or here + task.state.weight <= (1 + (self.imbalance - 1) / 2) * there else previous

    def enqueue(self, task: Task, waker: int | None) -> None:
        entity, system = task.state, self.system
        if entity is None:
            entity = self._fork(task, waker)
            rq = entity.cfs_rq
        else:
            rq = entity.cfs_rq
            if entity.cores is not task.cores:
                entity.cores = task.cores
                if rq.core not in task.cores:
                    rq = self.run_queues[self._balancer.idlest_core(task)]
            elif len(task.cores) > 1:
                rq = self.run_queues[self._select_core(task, rq.core, waker)]
            if rq.curr is not None:
                rq.update_curr(system.now)
            if rq is not entity.cfs_rq:
                self._migrate(entity, rq)
            rq.account(entity, entity.weight, system.now)
            if entity.vruntime < (least := rq.min_vruntime - self._sleeper_credit):
                entity.vruntime = least
        self._push(rq, task)
        curr = rq.curr
        if curr is None or curr.vruntime - entity.vruntime > self._wakeup_granularity * (
            1 if self._is_2_6_24 else entity.inv_weight
        ):
            system.reschedule(rq.core)

    def _fork(self, task: Task, parent_core: int | None) -> SchedEntity:
        rq, now = self.run_queues[self._balancer.idlest_core(task)], self.system.now
        entity = task.state = SchedEntity(task, rq)
        rq.update_curr(now)
        rq.account(entity, entity.weight, now)
        debit = self.start_debit * self._sched_slice(rq, entity.weight, len(rq.timeline) + (rq.curr is not None) + 1)
        entity.vruntime = rq.min_vruntime + debit * entity.inv_weight
        parent = rq.curr
        if self._is_2_6_24 and parent_core == rq.core and parent and parent.vruntime < entity.vruntime:
            parent.vruntime, entity.vruntime = entity.vruntime, parent.vruntime
            self.system.reschedule(rq.core)
        for avg in (entity.avg, rq.avg) if rq.avg else ():  # a new task is taken to be busy until it shows otherwise
            avg.add(now, 0, entity.weight)
        return entity

    def pick(self, core: int) -> Task | None:
        rq, balancer = self.run_queues[core], self._balancer
        if balancer.is_watchful:
            balancer.watch()
        if not rq.timeline:
            if balancer.movable:
                balancer.newidle_balance(core)
            if not rq.timeline:
                return None
        task = heapq.heappop(rq.timeline)[2]
        rq.curr = task.state
        rq.exec_start = rq.slice_start = self.system.now
        balancer.movable.discard(task)
        return task

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        rq, entity = self.run_queues[core], task.state
        entity.last_ran = now = self.system.now
        rq.update_curr(now)
        rq.curr = None
        if runnable:
            entity.cores = task.cores
            self._push(rq, task)
        else:
            rq.account(entity, -entity.weight, now)
            if task.ended and rq.avg:
                rq.avg.add(now, 0, -entity.avg.at(now))
        if self._balancer.pushes:
            self._balancer.finish_push(task if runnable else None, core)

    def withdraw(self, task: Task) -> bool:
        entity = task.state
        if not (isinstance(entity, SchedEntity) and any(entry[2] is task for entry in entity.cfs_rq.timeline)):
            return False  # a subclass has it
        entity.cfs_rq.update_curr(self.system.now)
        self._dequeue(entity.cfs_rq, task)
        return True

    def _dequeue(self, rq: CfsRq, task: Task) -> None:
        rq.timeline = [entry for entry in rq.timeline if entry[2] is not task]
        heapq.heapify(rq.timeline)
        rq.account(task.state, -task.state.weight, self.system.now)
        self._balancer.movable.discard(task)

    def _tick(self) -> None:
        system, balancer = self.system, self._balancer
        for rq in self.run_queues:
            if balancer.movable:
                balancer.tick(rq.core)
            if rq.timeline and (rq.curr is None or self._check_preempt_tick(rq, rq.curr, system.now)):
                system.reschedule(rq.core)

    def _check_preempt_tick(self, rq: CfsRq, curr: SchedEntity, now: int) -> bool:
        ran, length = now - rq.slice_start, self._sched_slice(rq, curr.weight, len(rq.timeline) + 1)
        if not rq.avg:
            return ran > length
        rq.update_curr(now)
        return ran > length or (ran >= self._min_granularity and curr.vruntime - rq.timeline[0][0] > length)

    def _migrate(self, entity: SchedEntity, rq: CfsRq) -> None:
        """Keep a task's distance from `min_vruntime` as it changes run queue, and take its decayed load along."""
        old, now = entity.cfs_rq, self.system.now
        if old.avg and rq.avg:
            old.avg.add(now, 0, -entity.avg.at(now))
            rq.avg.add(now, 0, entity.avg.at(now))
        old.update_curr(now)
        rq.update_curr(now)
        entity.vruntime += rq.min_vruntime - old.min_vruntime
        entity.cfs_rq = rq

    def _move(self, task: Task, source: int, target: int) -> None:
        rq = self.run_queues[target]
        self._migrate(task.state, rq)
        self._dequeue(self.run_queues[source], task)
        rq.account(task.state, task.state.weight, self.system.now)
        self._push(rq, task)
