"""When each key of a scenario has no effect. The tests change every key, to find a rule that is missing or wrong."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jitterlab.base.config import Config
from jitterlab.base.distributions import Constant
from jitterlab.cluster.cluster import Cluster
from jitterlab.cluster.network import Network
from jitterlab.noise.delays import SyncDelay, SyncDelays
from jitterlab.noise.replay import Replay
from jitterlab.noise.sources import Periodic, PerPhase, Poisson
from jitterlab.noise.throttle import Throttle
from jitterlab.parts.bus.part import Bus
from jitterlab.parts.dvfs.part import FixedFrequency, JitterMonitor
from jitterlab.parts.memory.config import Cache, Memory, Tlb
from jitterlab.parts.schedulers.linux import LinuxScheduler
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.techniques import FlexSc, SchedTask
from jitterlab.simulation.key_facts import Facts
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.plan import message_size
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.profile import Profile, Region, Stage
from jitterlab.workloads.replay.workload import ProgramReplay
from jitterlab.workloads.standins.patterns import Barriers
from jitterlab.workloads.standins.workload import Program, StandIn
from jitterlab.workloads.superfunctions import parts
from jitterlab.workloads.superfunctions.workload import SuperFunctions
from jitterlab.workloads.tasks import TaskConfig, Tasks


class Rule(NamedTuple):
    """In a table of the class `table`, the `keys` have no effect if `holds(that table, facts)`.

    `keys` are words: `*` is all, `-key` leaves one out, and none at all mean the table as a whole. `why` goes on from
    "has no effect", and may name the `{scheduler}` and the `{workload}`.
    """

    table: type[Config] | tuple[type[Config], ...]
    keys: str
    holds: Callable[[Any, Facts], object]
    why: str

    def covers(self, key: str) -> bool:
        """Tell whether it is about this key."""
        words = self.keys.split()
        return key in words or ("*" in words and f"-{key}" not in words)


def _has_no_cycles(platform: Machine | Cluster, facts: Facts) -> bool:
    counts_cycles = facts.memory or isinstance(facts.workload, SuperFunctions)
    return platform.work_frequency is None and not counts_cycles


def _nodes_do_not_matter(_: Cluster, facts: Facts) -> bool:
    alike = (Periodic, Poisson, PerPhase, SyncDelays, Throttle)
    pinned = type(facts.workload) is Phases and facts.workload.pinned and facts.no_core_is_shared
    return pinned and all(type(source) in alike and source.cores is None for source in facts.sources)


def _each_cpu_has_its_core(replay: Replay, facts: Facts) -> bool:
    scenario = facts.scenario
    is_whole = scenario.cluster is None and all(len(each.cpus) == scenario.cores for each in replay._recordings())
    return is_whole or replay.offsets is not None


def _only_the_ledger_sees_spinning(_: Phases, facts: Facts) -> bool:
    return facts.no_core_is_shared and facts.no_sync_delays and facts.machine.dvfs is None


def _sends_single_bytes(_: Network, facts: Facts) -> bool:
    return isinstance(facts.workload, Phases) and message_size(facts.workload) <= 1


def _bytes_are_free(workload: Phases, facts: Facts) -> bool:
    cluster = facts.scenario.cluster
    costs = ((cluster and cluster.network) or Network())._costs()
    return not (costs.wire_per_byte or costs.cpu_per_byte) and message_size(workload) <= costs.largest_eager


def _every_phase_replaces(key: str) -> Callable[[Profile, Facts], bool]:
    return lambda profile, _: bool(profile.phases) and all(getattr(stage, key) is not None for stage in profile.phases)


def _lacks(sort: str) -> Callable[[Profile, Facts], bool]:
    return lambda profile, _: not any(getattr(each, sort) for each in (profile, *profile.phases))


def _reaches_no_os_cache(region: Region, facts: Facts) -> bool:
    if facts.memory is None or facts.memory.os_cache is None:
        return True
    is_kernels = any(use.region is region for use in facts.memory.kernel.uses())
    return facts.workload_is(Phases, Tasks, StandIn) and not is_kernels


def _names_a_type(profile: Profile, facts: Facts) -> bool:
    """An application's type of SuperFunction is a checksum of its code."""
    programs = facts.workload.programs.values() if isinstance(facts.workload, SuperFunctions) else ()
    return any(program.profile is profile for program in programs)


def _ignores(key: str) -> Callable[[TaskConfig, Facts], bool]:
    return lambda _, facts: facts.scheduler_ignores(key)


TASK_KEYS = {
    "nice": "under {scheduler}. Only cfs and eevdf read it, and fifo and round-robin read priority.",
    "priority": "under {scheduler}. Only fifo and round-robin read it, and cfs and eevdf read nice.",
    "time_slice": "under {scheduler}. Only eevdf reads it.",
}
_NO_CACHES = "on a machine without caches. Add a [machine.memory] that is detailed or analytic."
_SWITCHED_OFF = 'while machine.memory.kind is "none".'
_NO_UNITS = "without jitter units that act. Set machine.dvfs.kind to compensate."
_OWN_CORES = "while each thread has a core of its own."
_NO_MOVES = "while each thread can use only one core."
_NO_CODE = "while no profile has code."
_BALANCING = "balance_interval busy_factor imbalance active_push"

# The first rule that holds for a key gives the reason.
# fmt: off
RULES = [
    Rule((Machine, Cluster), "frequency", _has_no_cycles,
         "on the times, since the work is stated as time at it. Add the work_frequency at which it took that long."),
    Rule(Machine, "groups", lambda _, f: f.known_scheduler and not isinstance(f.scheduler, LinuxScheduler),
         "under {scheduler}. Only cfs and eevdf balance over groups."),
    Rule(Machine, "groups", lambda _, f: f.nothing_moves, _NO_MOVES),
    Rule(Cluster, "cores_per_node", _nodes_do_not_matter,
         "while threads are pinned and all cores have the same noise."),
    Rule(Replay, "housekeeping", _each_cpu_has_its_core, "while each core replays its own recorded CPU."),
    Rule(Network, "G O S", _sends_single_bytes, "on messages of one byte. Give workload.size."),
    Rule(Bus, "bandwidth", lambda _, f: f.memory is None, _NO_CACHES),
    Rule(Bus, "latency", lambda _, f: f.no_jitter_units or type(f.machine.dvfs) is JitterMonitor, _NO_UNITS),
    Rule(FixedFrequency, "* -kind -factor -levels -leakage -subframe -warm_up_subframes", lambda *_: True, _NO_UNITS),
    Rule(JitterMonitor, "transition ramp", lambda *_: True, _NO_UNITS),
    Rule((FixedFrequency, JitterMonitor), "subframe", lambda dvfs, _: not dvfs.warm_up_subframes, _NO_UNITS),

    Rule(Memory, "* -kind -caches", lambda _, f: f.memory is None, _SWITCHED_OFF),
    Rule(Memory, "caches", lambda _, f: f.memory is None and f.nothing_moves, _SWITCHED_OFF),
    Rule(Cache, "* -level -holds -shared_by", lambda _, f: f.memory is None, _SWITCHED_OFF),  # those make domains
    Rule(Memory, "banks", lambda _, f: f.no_jitter_units, _NO_UNITS),
    Rule(Memory, "sample coherence transfer", lambda memory, _: memory.kind == "analytic", "in analytic memory."),
    Rule(Memory, "page", lambda memory, _: memory.kind == "analytic" and not memory.tlbs, "without TLBs."),
    Rule(Memory, "coherence transfer", lambda _, f: f.no_shared_lines, "while no two cores use the same line."),
    Rule(Memory, "kernel pinning", lambda _, f: f.no_kernel_code,
         "while no detour, switch or system call runs the kernel."),
    Rule(Memory, "call_graph trace_cache", lambda _, f: f.no_fetches, _NO_CODE),
    Rule((Cache, Tlb), "* -holds -level -line -shared_by",
         lambda each, f: each.holds == "instructions" and f.no_fetches, _NO_CODE),
    Rule(Cache, "shared_by", lambda _, f: f.machine.cores == 1 and f.machine.dvfs is None, "on one core."),
    Rule(Cache, "write allocate", lambda cache, _: cache.holds == "instructions", "in a cache of instructions."),
    Rule(Cache, "replacement", lambda cache, _: cache.ways == 1, "in a cache with one way."),

    Rule(Scheduler, "* -switch_cost", lambda _, f: f.no_core_is_shared, _OWN_CORES),
    Rule(LinuxScheduler, _BALANCING, lambda _, f: f.nothing_moves, _NO_MOVES),
    Rule(LinuxScheduler, "scale_with_cores", lambda _, f: f.scenario._cores_per_node == 1, "on one core."),
    Rule(SchedTask, "ranking", lambda own, f: not (f.memory or own.tmigrate_instructions or own.talloc_instructions),
         _NO_CACHES),

    *(Rule(TaskConfig, key, _ignores(key), why) for key, why in TASK_KEYS.items()),
    Rule(TaskConfig, " ".join(TASK_KEYS), lambda _, f: f.no_core_is_shared, _OWN_CORES),
    Rule(TaskConfig, "", lambda task, f: f.workload.duration and task.start >= f.workload.duration,
         "because its start is not within workload.duration."),
    Rule((TaskConfig, Phases, ProgramReplay, Program), "profile trace", lambda _, f: f.memory is None, _NO_CACHES),
    Rule((Phases, StandIn), "pinned", lambda _, f: f.workers > f.scenario.cores,
         "with more threads than cores: the scheduler places them."),
    Rule(Phases, "spin", _only_the_ledger_sees_spinning, "on the run time " + _OWN_CORES),
    Rule(Phases, "size", _bytes_are_free, "on a network without G or O, up to its S."),
    Rule(ProgramReplay, "preemption", lambda replay, _: not replay._prepared().was_preempted,
         "because no thread of the recording was kept off its core."),
    Rule(Program, "delay probability tick", lambda _, f: not getattr(f.workload, "jitter", True),
         "while workload.jitter is false."),
    Rule(Program, "delay", lambda program, _: not program.probability, "with a probability of 0."),
    Rule(Barriers, "mutexes held", lambda pattern, _: not pattern.sections, "without sections."),
    Rule(parts.Handler, "subsystem", lambda _, f: f.scheduler.kind != "disaggregate-os",
         "under {scheduler}. Only disaggregate-os reads it."),
    Rule(parts.Program, "single_threaded",
         lambda _, f: not (isinstance(f.scheduler, FlexSc) and f.scheduler.linux_cost),
         "but under flexsc with a linux_cost."),

    Rule(Profile, "* -cpi -code -description", lambda _, f: f.memory is None, _NO_CACHES),
    Rule(Profile, "code", lambda profile, f: f.memory is None and not _names_a_type(profile, f), _NO_CACHES),
    *(Rule(Profile, key, _every_phase_replaces(key), "because every phase replaces it.")
      for key in Stage.model_fields if key != "work"),
    Rule(Profile, "references overlap", _lacks("data"), "without data."),
    Rule(Profile, "fetches", _lacks("code"), "without code."),
    Rule(Region, "recurrence", lambda region, _: region.pattern != "calls", 'unless the pattern is "calls".'),
    Rule(Region, "skew", lambda region, _: region.pattern == "loop", "in a loop."),
    Rule(Region, "with_kernel", _reaches_no_os_cache,
         "but in the kernel's own profile, on a machine with an OS cache."),

    Rule(PerPhase, "", lambda _, f: f.known_workload and not f.workload_is(Phases),
         "on a {workload} workload, which has no phases."),
    Rule(SyncDelays, "", lambda _, f: f.workload_is(Tasks, SuperFunctions),
         "on a {workload} workload, whose threads never wait for one another."),
    Rule(SyncDelays, "signal signal_wait unlock lock_unlock", lambda _, f: f.workload_is(Phases),
         "on phases. A barrier opens by a broadcast."),
    Rule(SyncDelay, "duration", lambda delay, _: not delay.probability, "with a probability of 0."),
    Rule(Periodic, "aligned", lambda source, _: source.offset is not None and isinstance(source.duration, Constant),
         "with an offset and a constant duration, which align the cores already."),
    Rule((Periodic, Poisson, Throttle), "aligned", lambda _, f: f.scenario.cores == 1, "on one core."),
]
# fmt: on
