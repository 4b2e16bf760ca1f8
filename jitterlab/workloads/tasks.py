"""Independent programs that run for a fixed time."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from jitterlab.base.config import Config, ConfigError, CoreList, Integer, Parsed, PositiveTime, Time, dotted
from jitterlab.base.distributions import RandomTime
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import Streams
from jitterlab.workloads import ops
from jitterlab.workloads.context import Context
from jitterlab.workloads.profile import AnyProfile, Profile
from jitterlab.workloads.trace import AnyTrace, Trace
from jitterlab.workloads.workload import Demand, Workload


def references_of(profile: Profile | None, trace: Trace | None) -> ops.References:
    """Return whichever of the two a program names."""
    if profile is not None and trace is not None:
        raise ConfigError("trace", "there is a profile too. Keep one of the two.")
    return trace if profile is None else profile


class TaskConfig(Config):
    """One program. It never waits, unless it alternates `work` with `sleep`.

    It makes no memory references, unless it names a `profile` or a `trace`.
    """

    nice: Annotated[Integer, Field(ge=-20, le=19)] = 0
    priority: Integer = 0
    cores: CoreList | None = None
    background: bool = False
    time_slice: PositiveTime | None = None
    start: Time = "0ns"
    work: RandomTime | None = None
    sleep: RandomTime | None = None
    profile: AnyProfile | None = None
    trace: AnyTrace | None = None

    @model_validator(mode="after")
    def _check_cycle(self) -> Self:
        references_of(self.profile, self.trace)
        if (self.work is None) != (self.sleep is None):
            raise ConfigError(
                "work" if self.work is None else "sleep", "this key is missing. Give work and sleep together."
            )
        if self.work is not None and self.work.reduced.mean < 1:
            raise ConfigError("work", "0 is not allowed. Give a time above zero.")
        return self

    def _program(self, me: Context) -> ops.Program:
        references = references_of(self.profile, self.trace)
        if self.start:
            yield ops.sleep(self.start)
        if self.work is None or self.sleep is None:
            yield ops.Compute(MAX_TIME_NS, references)
            return
        for work, sleep in zip(me._draws(self.work, "work"), me._draws(self.sleep, "sleep"), strict=True):
            yield ops.Compute(work, references)
            yield ops.sleep(sleep)


def threads_of(tasks: Mapping[str, TaskConfig], cores: int) -> list[ops.Thread]:
    """Return a thread for each task."""
    for name, task in tasks.items():
        if task.cores is not None and task.cores[-1] >= cores:
            problem = f"there is no core {task.cores[-1]}. Give numbers from 0 to {cores - 1}."
            raise ConfigError(dotted("workload", "tasks", name, "cores"), problem)
    return [
        ops.Thread(
            name,
            task._program,
            nice=task.nice,
            priority=task.priority,
            cores=task.cores,
            background=task.background,
            time_slice=task.time_slice,
        )
        for name, task in tasks.items()
    ]


def demands_of(tasks: Mapping[str, TaskConfig]) -> list[Demand]:
    """Return what each task that makes references asks of memory."""
    found = []
    for task in tasks.values():
        if (references := references_of(task.profile, task.trace)) is not None:
            work, sleep = (task.work.reduced.mean, task.sleep.reduced.mean) if task.work and task.sleep else (1, 0)
            found.append(Demand(references, 1, work / (work + sleep)))
    return found


def named_owner(name: str) -> int:
    """Return the owner of a task's draws. It follows from the name, so adding a task changes no other's."""
    return Streams(0, 0).key(name)


@register("tasks")
class Tasks(Workload):
    """Independent programs for a fixed `duration`. The slowdown is the work that they lose."""

    duration: PositiveTime
    tasks: Parsed[dict[str, TaskConfig]]

    @model_validator(mode="after")
    def _check_foreground(self) -> Self:
        if all(task.background for task in self.tasks.values()):
            raise ConfigError("tasks", "there is no task to measure. Add one that is not background.")
        return self

    def _check(self, cores: int) -> None:
        threads_of(self.tasks, cores)

    def memory_demands(self, cores: int) -> list[Demand]:
        return demands_of(self.tasks)

    def start(self, cores: int) -> Iterable[ops.Thread]:
        return threads_of(self.tasks, cores)

    def _owner(self, thread: ops.Thread, index: int) -> int:
        return named_owner(thread.name)
