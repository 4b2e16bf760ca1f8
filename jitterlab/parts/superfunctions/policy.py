"""What a technique decides in one run, beyond what any scheduler does."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.parts.superfunctions.functions import Functions
from jitterlab.workloads.superfunctions.mix import Routine

if TYPE_CHECKING:
    from jitterlab.parts.memory.detailed import DetailedMemory


class Facilities(NamedTuple):
    """What a technique works with. It never sees a SuperFunction's length or footprint beforehand."""

    functions: Functions
    threads: dict[Routine, int]  # of each application, in the order in which they are made
    charge: Callable[[int, int], None]  # makes a core that is picking spend nanoseconds in the scheduler
    memory: "DetailedMemory | None"


class Policy:
    """A technique's queues and tables. Its last hooks are those of a `Scheduler`."""

    places_bottom_halves = False  # otherwise each runs after its interrupt, on that core

    def __init__(self, system: System, facilities: Facilities) -> None:
        self.system = system
        self.functions, self.threads, self.charge, self.memory = facilities
        self.first_cores = itertools.cycle(range(system.cores))

    def began(self, task: Task) -> bool:
        """Tell whether a thread leaves its core, now that it has entered or left a system call."""
        return True

    def route(self, interrupt: Routine, origin: int) -> int:
        """Return the core for an interrupt that Linux would send to `origin`."""
        return origin

    def enqueue(self, task: Task, waker: int | None) -> None:
        raise NotImplementedError

    def pick(self, core: int) -> Task | None:
        raise NotImplementedError

    def stopped(self, task: Task, core: int, runnable: bool) -> None:
        raise NotImplementedError

    def withdraw(self, task: Task) -> bool:
        return False

    def figures(self) -> dict[str, float]:
        """Return the technique's own keys of the summary."""
        return {}
