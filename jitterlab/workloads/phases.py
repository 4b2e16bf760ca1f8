"""A bulk-synchronous program: every thread works, all meet, and again."""

from collections.abc import Iterable
from itertools import islice, repeat
from typing import Literal, Self

from pydantic import Field, model_validator

from jitterlab.base.config import ConfigError, Count, Parsed, PositiveTime, Size, Time, dotted
from jitterlab.base.distributions import Constant, RandomTime, as_distribution
from jitterlab.base.kinds import register
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.profile import AnyProfile
from jitterlab.workloads.tasks import TaskConfig, demands_of, named_owner, references_of, threads_of
from jitterlab.workloads.trace import AnyTrace
from jitterlab.workloads.workload import Demand, Workload

Collective = Literal["barrier", "allreduce", "allreduce-ring", "broadcast", "reduce", "halo-1d", "halo-2d", "halo-3d"]


@register("phases")
class Phases(Workload):
    """`phases` rounds of `work` on each thread, with a barrier between them.

    There is one thread a core unless `threads` says otherwise. Thread i is `pinned` to core i, where
    there are cores enough. `tasks` are daemons that the scheduler runs beside them.
    Every `frame` phases are one frame, or else the whole run is, and a frame is due after `deadline`.
    On a machine with caches, each thread makes the references of `profile` or `trace`.
    On a cluster, each phase ends in a `collective` whose messages each have `size` bytes.
    """

    phases: Count = 1000
    work: RandomTime = as_distribution("1ms")
    collective: Collective | None = None
    size: Size | None = None
    threads: Count | None = None
    pinned: bool = True
    spin: Time = "0ns"
    frame: Count | None = None
    deadline: PositiveTime | None = None
    profile: AnyProfile | None = None
    trace: AnyTrace | None = None
    tasks: Parsed[dict[str, TaskConfig]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_tasks(self) -> Self:
        references_of(self.profile, self.trace)
        for name, task in self.tasks.items():
            if not task.background:
                problem = "a task beside the phases never ends, so it must be background. Set this to true."
                raise ConfigError(dotted("tasks", name, "background"), problem)
        return self

    def _check(self, cores: int) -> None:
        threads_of(self.tasks, cores)

    def _parts(self) -> tuple[str, ...]:
        return ("frames",) if self.frame or self.deadline else super()._parts()

    def memory_demands(self, cores: int) -> list[Demand]:
        own = references_of(self.profile, self.trace)
        return demands_of(self.tasks) + ([] if own is None else [Demand(own, self.threads or cores)])

    def start(self, cores: int) -> Iterable[ops.Thread]:
        count = self.threads or cores
        meet = ops.barrier(ops.Barrier(count, spin=self.spin))
        references = references_of(self.profile, self.trace)
        alike = ops.Phase(int(self.work.value), references) if isinstance(self.work, Constant) else None

        mark = ops.frame(self.deadline, "phases") if self.frame or self.deadline else None
        a_frame = self.frame or self.phases

        def program(me: Context) -> ops.Program:
            phases = repeat(alike) if alike else map(ops.Phase, me._draws(self.work, "work"), repeat(references))
            if mark:
                yield mark
            yield next(phases)
            for number, phase in enumerate(islice(phases, self.phases - 1), 1):
                yield meet
                if mark and not number % a_frame:
                    yield mark
                yield phase

        pinned = self.pinned and count <= cores
        workers = [ops.Thread(f"thread {i}", program, cores=[i] if pinned else None) for i in range(count)]
        return workers + threads_of(self.tasks, cores)

    def _owner(self, thread: ops.Thread, index: int) -> int:
        return named_owner(thread.name) if thread.background else index
