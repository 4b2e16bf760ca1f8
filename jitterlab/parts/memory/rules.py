"""When the keys of a memory system have no effect."""

from functools import cached_property, lru_cache
from typing import cast

from jitterlab.engine.board import Board
from jitterlab.engine.rules import Facts, Rule
from jitterlab.noise.sources import PerPhase
from jitterlab.noise.throttle import Throttle
from jitterlab.parts.memory.config import Cache, MemoryConfig, Tlb
from jitterlab.parts.memory.kernel_code import pipeline_of
from jitterlab.workloads.benchmarks.workload import Benchmark
from jitterlab.workloads.kernel.config import RecordedKernel
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.profile import Profile, Region
from jitterlab.workloads.replay.workload import ProgramReplay
from jitterlab.workloads.standins.workload import StandIn
from jitterlab.workloads.superfunctions.workload import SuperFunctions
from jitterlab.workloads.tasks import Tasks
from jitterlab.workloads.trace import Trace


class _MemoryFacts(Facts):
    """What is certain of the references that can run."""

    @cached_property
    def memory(self) -> MemoryConfig | None:
        return self.board.find(MemoryConfig)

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
        if not self.known_workload or self.memory is None or workload._replay is not None:
            return None
        if not self.no_kernel_code and isinstance(self.memory.kernel, RecordedKernel):
            return None
        named = [each for task in self.tasks for each in (task.profile, task.trace)]
        if isinstance(workload, Phases | ProgramReplay):
            named += [workload.profile, getattr(workload, "trace", None)]
        elif isinstance(workload, StandIn):
            named.append(workload.program.profile)
        elif isinstance(workload, SuperFunctions):
            named += [routine.profile for routine in workload._mix.routines]
        named += [] if self.no_kernel_code else [cast(Profile, self.memory.kernel)]
        return [
            stage
            for each in named
            if each is not None
            for stage in ([own for _, own in each.stages()] if isinstance(each, Profile) and each.phases else [each])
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
        if self.board.cores == 1:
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


@lru_cache(maxsize=1)
def _of(facts: Facts) -> _MemoryFacts:
    return _MemoryFacts(facts.board)


def _is_not_the_kernels(region: Region, facts: Facts) -> bool:
    kernel = memory.kernel if (memory := _of(facts).memory) else None
    is_kernels = isinstance(kernel, Profile) and any(use.region is region for use in kernel.uses())
    return facts.workload_is(Phases, Tasks, StandIn) and not is_kernels


def only_noise_runs_the_kernel(board: Board) -> bool:
    """Tell whether it is certain that no switch or system call does."""
    facts = Facts(board)
    has_no_calls = facts.workload_is(Phases, Tasks, StandIn, Benchmark)
    return has_no_calls and facts.known_scheduler and not facts.scheduler.switch_cost


def _has_usual(facts: Facts, among: list[bool]) -> bool:
    """Tell whether one of these sources names no handler."""
    return any(is_one and own is None for is_one, own in zip(among, facts.board.noise.handlers, strict=True))


_SWITCHED_OFF = 'while machine.memory.kind is "none".'
_NO_CODE = "while no profile has code."

# fmt: off
SWITCHED_OFF = [
    Rule(MemoryConfig, "* -kind -caches", lambda *_: True, _SWITCHED_OFF),
    Rule(MemoryConfig, "caches", lambda _, f: f.nothing_moves, _SWITCHED_OFF),
    Rule(Cache, "* -level -holds -shared_by", lambda *_: True, _SWITCHED_OFF),  # those make domains
]
RULES = [
    Rule(MemoryConfig, "banks", lambda _, f: f.nobody_reads("banks"),
         "without jitter units that act. Set machine.dvfs.kind to compensate."),
    Rule(MemoryConfig, "sample coherence transfer pages", lambda memory, _: memory.kind == "analytic",
         "in analytic memory."),
    Rule(MemoryConfig, "page", lambda memory, _: memory.kind == "analytic" and not memory.tlbs, "without TLBs."),
    Rule(MemoryConfig, "pages", lambda memory, _: not memory.coloured,
         "while no cache below the first level has more sets than a page has lines."),
    Rule(MemoryConfig, "coherence transfer", lambda _, f: _of(f).no_shared_lines,
         "while no two cores use the same line."),
    Rule(MemoryConfig, "kernel pinning", lambda _, f: _of(f).no_kernel_code,
         "while no detour, switch or system call runs the kernel."),
    Rule(RecordedKernel, "cpi", lambda _, f: pipeline_of(f.board), "with a machine.pipeline, which times the kernel."),
    Rule(RecordedKernel, "detours", lambda _, f: not _has_usual(f, f.board.noise.in_kernel),
         "while no source of detours lacks a handler of its own."),
    Rule(RecordedKernel, "delays",
         lambda _, f: f.workload_is(Phases, Tasks, StandIn) and not _has_usual(f, f.board.noise.is_kernel_delay),
         "while no source of delays in calls lacks a handler of its own."),
    Rule(RecordedKernel, "scheduler", lambda _, f: only_noise_runs_the_kernel(f.board),
         "while the scheduler takes no time. Give it a switch_cost."),
    Rule(MemoryConfig, "call_graph trace_cache", lambda _, f: _of(f).no_fetches, _NO_CODE),
    Rule((Cache, Tlb), "* -holds -level -line -shared_by -prefetcher",
         lambda each, f: each.holds == "instructions" and _of(f).no_fetches, _NO_CODE),
    Rule(Cache, "shared_by", lambda _, f: f.board.cores == 1 and f.nobody_reads("shared_by"), "on one core."),
    Rule(Cache, "write allocate", lambda cache, _: cache.holds == "instructions", "in a cache of instructions."),
    Rule(Cache, "replacement partitions", lambda cache, _: cache.ways == 1, "in a cache with one way."),
    Rule(Region, "with_kernel", _is_not_the_kernels, "but in the kernel's own profile, on a machine with an OS cache."),
]
# fmt: on
