"""Earliest Eligible Virtual Deadline First, with the rules and default constants of Linux 6.12."""

from jitterlab.base.config import PositiveTime
from jitterlab.base.kinds import register
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.eevdf_rq import EevdfRq, SchedEntity
from jitterlab.parts.schedulers.linux import LinuxScheduler
from jitterlab.parts.schedulers.waking import WakePlacer


@register("eevdf")
class Eevdf(LinuxScheduler):
    """Of the tasks that have had no more than their share, each core runs the one whose slice is due first.

    With `scale_with_cores`, `base_slice` is multiplied by 1 + floor(log2(cores)), up to 8 cores. A task may ask for
    its own `time_slice`. A slice's end is noticed at the next `tick`. `balance_interval` is for each core of a domain.
    """

    _keys_read = ("nice", "time_slice", "groups")

    base_slice: PositiveTime = "0.7ms"

    def setup(self) -> None:
        system = self.system
        self.run_queues = [EevdfRq(core, int(self.tick)) for core in range(system.cores)]
        self._slice = int(self.base_slice) * self._scaling_factor()
        self._moving: set[SchedEntity] = set()  # taken off a run queue for a new affinity, and about to be enqueued
        self._balance(self.run_queues, self._move, by_span=True)
        self._waking = WakePlacer(system, self.run_queues, self.imbalance)
        system.every(self.tick, self._tick)

    def _update_curr(self, rq: EevdfRq, now: int) -> None:
        if rq.update_curr(now) and rq.waiters:
            self.system.reschedule(rq.core)

    def _push(self, rq: EevdfRq, entity: SchedEntity) -> None:
        rq.push(entity)
        if len(entity.task.cores) > 1:
            self._balancer.add_movable(entity.task)

    def _place(self, entity: SchedEntity, rq: EevdfRq, until_deadline: int) -> None:
        now = self.system.now
        if rq is not entity.rq:
            avg = entity.avg.at(now)
            entity.rq.avg.add(now, 0, -avg)
            rq.avg.add(now, 0, avg)
        self._update_curr(rq, now)
        rq.place(entity, until_deadline)

    def enqueue(self, task: Task, waker: int | None) -> None:
        entity = self._fork(task) if task.state is None else self._wake(task, waker)
        rq, system = entity.rq, self.system
        rq.account(entity, entity.weight, system.now)
        self._push(rq, entity)
        if rq.is_preempted_by(entity):
            system.reschedule(rq.core)

    def _fork(self, task: Task) -> SchedEntity:
        rq, now = self.run_queues[self._balancer.idlest_core(task)], self.system.now
        time_slice = task.time_slice or self._slice
        entity = task.state = SchedEntity(task, rq, time_slice, self.tick)
        for avg in (entity.avg, rq.avg):  # a new task is taken to be busy until it shows otherwise
            avg.add(now, 0, entity.weight)
        self._place(entity, rq, entity.slice * entity.inv_weight // 2)
        return entity

    def _wake(self, task: Task, waker: int | None) -> SchedEntity:
        entity: SchedEntity = task.state
        core, moving = entity.rq.core, entity in self._moving
        if moving:
            self._moving.remove(entity)
        if entity.sched_delayed:
            self._update_curr(entity.rq, self.system.now)
        if core not in task.cores:
            if entity.sched_delayed:
                entity.sched_delayed = False  # it has not worked off its lag, so it keeps it
                entity.rq.leave(entity)
            core = self._balancer.idlest_core(task)
        elif entity.sched_delayed:
            return entity  # it never left
        elif len(task.cores) > 1 and not moving:
            core = self._waking.core_for(task, core, waker)
        self._place(
            entity,
            self.run_queues[core],
            entity.deadline - entity.vruntime if moving else entity.slice * entity.inv_weight,
        )
        return entity

    def pick(self, core: int) -> Task | None:
        rq, balancer = self.run_queues[core], self._balancer
        if not rq.waiters and balancer.movable:
            balancer.newidle_balance(core)
        if balancer.is_watchful:
            balancer.watch()
        entity = rq.set_next(self.system.now)
        if entity is None:
            return None
        balancer.movable.discard(entity.task)
        return entity.task

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        rq, entity = self.run_queues[core], task.state
        entity.last_ran = now = self.system.now
        rq.update_curr(now)
        rq.curr = None
        if runnable:
            self._push(rq, entity)
        else:
            self._dequeue(entity, rq, now)
        if self._balancer.pushes:
            self._balancer.finish_push(task if runnable else None, core)

    def _dequeue(self, entity: SchedEntity, rq: EevdfRq, now: int) -> None:
        task = entity.task
        rq.account(entity, -entity.weight, now)
        if task.blocked and not rq.is_eligible(entity):
            rq.delay(entity)
            return
        rq.leave(entity)
        if task.ended:
            rq.avg.add(now, 0, -entity.avg.at(now))
        elif not task.blocked:
            self._moving.add(entity)

    def withdraw(self, task: Task) -> bool:
        entity = task.state
        if not (isinstance(entity, SchedEntity) and entity in entity.rq.waiters):
            return False  # a subclass has it
        self._take_off(entity)
        self._moving.add(entity)
        return True

    def _take_off(self, entity: SchedEntity) -> None:
        self._update_curr(entity.rq, self.system.now)
        self._balancer.movable.discard(entity.task)
        entity.rq.account(entity, -entity.weight, self.system.now)
        entity.rq.remove(entity)
        entity.rq.leave(entity)

    def _move(self, task: Task, source: int, target: int) -> None:
        entity = task.state
        self._take_off(entity)
        self._place(entity, self.run_queues[target], entity.deadline - entity.vruntime)
        entity.rq.account(entity, entity.weight, self.system.now)
        self._push(entity.rq, entity)

    def _tick(self) -> None:
        now, balancer = self.system.now, self._balancer
        for rq in self.run_queues:
            if balancer.movable:
                balancer.tick(rq.core)
            curr = rq.curr
            if rq.waiters and (curr is None or rq.update_curr(now) or not (rq.protected or rq.is_eligible(curr))):
                self.system.reschedule(rq.core)
