"""What can be told of a scenario's runs without making one, as far as it decides whether a key matters."""

from collections import Counter
from functools import cached_property

from jitterlab.base.kinds import is_built_in
from jitterlab.noise.delays import SyncDelays
from jitterlab.noise.sources import PerPhase
from jitterlab.noise.throttle import Throttle
from jitterlab.parts.dvfs.part import FixedFrequency
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.replay.workload import ProgramReplay
from jitterlab.workloads.standins.workload import StandIn
from jitterlab.workloads.superfunctions.workload import SuperFunctions
from jitterlab.workloads.tasks import TaskConfig, Tasks
from jitterlab.workloads.traces.trace import Trace


class Facts:
    """Each is true only if that is certain, so a plug-in leaves false all that it could change."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.workload, self.scheduler, self.machine = scenario.workload, scenario.scheduler, scenario._machine
        self.memory = self.machine._memory
        self.known_workload = is_built_in(type(self.workload))
        self.known_scheduler = is_built_in(type(self.scheduler))
        self.sources = [source for source in scenario.noise.values() if source.enabled]
        self.tasks: list[TaskConfig] = [*getattr(self.workload, "tasks", {}).values()] if self.known_workload else []

    def workload_is(self, *kinds: type) -> bool:
        """Tell whether the workload is of one of these built-in classes."""
        return type(self.workload) in kinds

    def scheduler_ignores(self, key: str) -> bool:
        """Tell whether the scheduler never reads this key of a task."""
        return self.known_scheduler and key not in self.scheduler._task_keys

    @cached_property
    def workers(self) -> int:
        """The threads of a parallel program, without its daemons."""
        return self.workload.threads or self.scenario.cores if isinstance(self.workload, Phases | StandIn) else 0

    @cached_property
    def _pinned_workers(self) -> bool:
        return getattr(self.workload, "pinned", True) and self.workers <= self.scenario.cores

    @cached_property
    def nothing_moves(self) -> bool:
        """Whether each thread can use one core only."""
        if self.scenario._cores_per_node == 1:
            return True
        placement = self.scenario.placement
        if not self.workload_is(Phases, StandIn, Tasks) or (placement is not None and placement.kind != "watch"):
            return False
        return self.known_scheduler and self._pinned_workers and all(len(task.cores or ()) == 1 for task in self.tasks)

    @cached_property
    def no_core_is_shared(self) -> bool:
        """Whether each thread has a core of its own for good, which leaves a built-in scheduler no choice."""
        if not (self.workload_is(Phases, StandIn, Tasks) and self.known_scheduler and self.nothing_moves):
            return False
        if self.workers + len(self.tasks) == 1 or (not self.tasks and self.workers <= self.scenario.cores):
            return True
        users = Counter(task.cores for task in self.tasks)
        return all(cores and len(cores) == count == 1 and cores[0] >= self.workers for cores, count in users.items())

    @cached_property
    def no_jitter_units(self) -> bool:
        """Whether nothing estimates jitter."""
        return self.machine.dvfs is None or type(self.machine.dvfs) is FixedFrequency

    @cached_property
    def no_sync_delays(self) -> bool:
        """Whether the scenario's own noise leaves synchronisation calls alone."""
        return all(is_built_in(type(source)) and not isinstance(source, SyncDelays) for source in self.sources)

    @cached_property
    def no_kernel_code(self) -> bool:
        """Whether no detour, delay, switch or system call runs the kernel's profile."""
        quiet = all(type(source) in (PerPhase, Throttle) for source in self.sources) and not self.scheduler.switch_cost
        return quiet and (
            self.workload_is(Phases, Tasks) or (type(self.workload) is StandIn and not self.workload.jitter)
        )

    @cached_property
    def references(self) -> list[Profile | Trace] | None:
        """The profiles and traces that can run, with a profile's phases apart, or None if they are not known."""
        workload = self.workload
        if not self.known_workload or self.memory is None:
            return None
        named = [each for task in self.tasks for each in (task.profile, task.trace)]
        if isinstance(workload, Phases | ProgramReplay):
            named += [workload.profile, getattr(workload, "trace", None)]
        elif isinstance(workload, StandIn):
            named.append(workload.program.profile)
        elif isinstance(workload, SuperFunctions):
            named += [routine.profile for routine in workload._mix.routines]
        named += [] if self.no_kernel_code else [self.memory.kernel]
        return [
            stage
            for each in named
            if each is not None
            for stage in ([own for _, own in each._stages()] if isinstance(each, Profile) and each.phases else [each])
        ]

    @cached_property
    def no_fetches(self) -> bool:
        """Whether no program has code."""
        return self.references is not None and all(
            isinstance(each, Profile) and not each.code for each in self.references
        )

    @cached_property
    def no_shared_lines(self) -> bool:
        """Whether no line can be in two cores' caches."""
        if self.machine.cores == 1:
            return True
        return (
            self.nothing_moves
            and self.references is not None
            and all(
                each.shared is None
                if isinstance(each, Trace)
                else all(use.region.shared is None for use in each.uses())
                for each in self.references
            )
        )
