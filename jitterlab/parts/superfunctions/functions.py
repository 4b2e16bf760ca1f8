"""SuperFunctions from start to end, and the counters of what they did."""

from typing import NamedTuple

from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.workloads.superfunctions.mix import Routine
from jitterlab.workloads.superfunctions.types import CATEGORIES, Category
from jitterlab.workloads.superfunctions.workload import SuperFunctions

_IDS = 2**64


class SuperFunction:
    """One run of a routine. Its `parent` is the one that it was called from, and `core` is where it last ran.

    `thread` made it, or made the request that it answers. It runs in stints, between which a scheduler may move it.
    """

    __slots__ = (
        "core", "cpu_mark", "has_run", "id", "parent", "raised", "routine", "stint", "thread", "waited", "work",
    )  # fmt: skip

    def __init__(
        self, routine: Routine, id: int, parent: "SuperFunction | None", thread: Task | None, core: int
    ) -> None:
        self.routine, self.id, self.parent, self.thread, self.core = routine, id, parent, thread, core
        self.has_run = False  # for a whole stint
        self.raised = self.waited = 0  # when an interrupt was raised, and how long it took to start
        self.stint = 0  # the instructions of the one under way
        self.work = 0  # and their nanoseconds without stalls
        self.cpu_mark = 0

    @property
    def category(self) -> Category:
        """Its routine's, in words."""
        return CATEGORIES[self.routine.category]


class Began(NamedTuple):
    """A SuperFunction was made."""

    function: SuperFunction


class Ended(NamedTuple):
    """A SuperFunction ran its last instruction."""

    function: SuperFunction


def id_range(core: int, cores: int) -> range:
    """Return the ids that a core gives out, so that no counter is shared."""
    return range(_IDS * core // cores, _IDS * (core + 1) // cores)


class Functions:
    """Makes one run's SuperFunctions, and counts their stints. The lists of counts are by routine, and only grow."""

    def __init__(self, run: Run, workload: SuperFunctions) -> None:
        mix, cores, events = workload._mix, run.board.cores, run.events
        self.threads = workload._threads()  # by program, as made
        self.routines = mix.routines
        self.started = [0] * len(mix.routines)
        self.stints = [0] * len(mix.routines)
        self.instructions = [0] * len(mix.routines)
        self.time_ns = [0] * len(mix.routines)  # on a core, with stalls and without detours or interrupts
        self.answers_ns = [0] * len(mix.routines)  # of the handlers that were raised from it
        self.ns_a_cycle = 1e9 / run.board.frequency
        self._ns_an_instruction = [each.profile.cpi * self.ns_a_cycle if each.profile else 0 for each in mix.routines]
        self._ids = [id_range(core, cores) for core in range(cores)]
        self._next_id = [ids.start for ids in self._ids]
        self._began, self._ended = events.listeners(Began), events.listeners(Ended)

    def begin(self, routine: Routine, parent: SuperFunction | None, thread: Task | None, core: int) -> SuperFunction:
        """Make a SuperFunction on a core."""
        id, ids = self._next_id[core], self._ids[core]
        self._next_id[core] = id + 1 if id + 1 < ids.stop else ids.start
        self.started[routine.index] += 1
        function = SuperFunction(routine, id, parent, thread, core)
        for listener in self._began:
            listener(Began(function))
        return function

    def end(self, function: SuperFunction) -> None:
        """Tell the listeners that a SuperFunction is over."""
        for listener in self._ended:
            listener(Ended(function))

    def begin_stint(self, task: Task, instructions: int, work_ns: int = 0) -> None:
        """Give a task this many instructions of its SuperFunction. By default their work follows from its profile."""
        function: SuperFunction = task.function
        function.stint, function.cpu_mark = instructions, task.cpu_ns
        task.left = function.work = (
            work_ns or round(instructions * self._ns_an_instruction[function.routine.index]) or 1
        )

    def end_stint(self, task: Task) -> int:
        """Count the stint that a task has finished, and return its instructions."""
        function: SuperFunction = task.function
        index, instructions = function.routine.index, function.stint
        self.stints[index] += 1
        self.instructions[index] += instructions
        self.time_ns[index] += task.cpu_ns - function.cpu_mark
        function.stint, function.has_run = 0, True
        return instructions


def under_way(task: Task) -> float:
    """Return the instructions that a task has done of its unfinished stint."""
    function: SuperFunction | None = task.function
    return function.stint * (1 - task.left / function.work) if function and function.stint else 0.0
