"""When the keys outside parts have no effect. The tests change every key, to find a rule that is missing or wrong."""

from collections.abc import Callable

from jitterlab.base.config import Config
from jitterlab.base.distributions import Constant
from jitterlab.cluster.cluster import Cluster
from jitterlab.cluster.collectives import message_size
from jitterlab.cluster.network import Link, Network
from jitterlab.engine.board import Board
from jitterlab.engine.rules import NO_CACHES, NO_MOVES, OWN_CORES, Facts, Rule
from jitterlab.noise.delays import SyncDelay, SyncDelays
from jitterlab.noise.replay import Replay
from jitterlab.noise.sources import NoiseSource, Periodic, PerPhase, Poisson
from jitterlab.noise.throttle import Throttle
from jitterlab.simulation.machine import Machine
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.profile import Profile, Region, Stage
from jitterlab.workloads.replay.workload import ProgramReplay
from jitterlab.workloads.standins.patterns import Barriers
from jitterlab.workloads.standins.workload import StandIn, StandInProgram
from jitterlab.workloads.superfunctions import parts
from jitterlab.workloads.superfunctions.workload import SuperFunctions
from jitterlab.workloads.tasks import TaskConfig, Tasks


class ScenarioFacts(Facts):
    """The facts of a board, and the `cluster` that it stands for, if any."""

    def __init__(self, board: Board, cluster: Cluster | None) -> None:
        super().__init__(board)
        self.cluster = cluster


def _has_no_cycles(platform: Machine | Cluster, facts: Facts) -> bool:
    return platform.work_frequency is None and facts.nobody_reads("frequency")


def _nodes_do_not_matter(_: Cluster, facts: ScenarioFacts) -> bool:
    alike = (Periodic, Poisson, PerPhase, SyncDelays, Throttle)
    pinned = (facts.workload_is(Phases) or facts.workload._passes_messages) and facts.no_core_is_shared
    pinned = pinned and getattr(facts.workload, "pinned", True)
    is_flat = _network(facts)._costs() == _network(facts)._node_costs()
    return pinned and is_flat and all(type(source) in alike and source.cores is None for source in facts.sources)


def _each_cpu_has_its_core(replay: Replay, facts: ScenarioFacts) -> bool:
    is_whole = facts.cluster is None and all(len(each.cpus) == facts.board.cores for each in replay._recordings())
    return is_whole or replay.offsets is not None


def _only_the_ledger_sees_spinning(_: Phases, facts: Facts) -> bool:
    return facts.no_core_is_shared and facts.no_sync_delays and facts.nobody_reads("spin")


def _sends_single_bytes(_: Link, facts: Facts) -> bool:
    return isinstance(facts.workload, Phases) and message_size(facts.workload.collective, facts.workload.size) <= 1


def _bytes_are_free(workload: Phases, facts: ScenarioFacts) -> bool:
    network, size = _network(facts), message_size(workload.collective, workload.size)
    links = network._costs(), network._node_costs()
    return not any(costs.wire_per_byte or costs.cpu_per_byte or size > costs.largest_eager for costs in links)


def _network(facts: ScenarioFacts) -> Network:
    return (facts.cluster and facts.cluster.network) or Network()


def _every_phase_replaces(key: str) -> Callable[[Profile, Facts], bool]:
    return lambda profile, _: bool(profile.phases) and all(getattr(stage, key) is not None for stage in profile.phases)


def _lacks(sort: str) -> Callable[[Profile, Facts], bool]:
    return lambda profile, _: not any(getattr(each, sort) for each in (profile, *profile.phases))


def _names_a_type(profile: Profile, facts: Facts) -> bool:
    """An application's type of SuperFunction is a checksum of its code."""
    programs = facts.workload.programs.values() if isinstance(facts.workload, SuperFunctions) else ()
    return any(program.profile is profile for program in programs)


def _unread(key: str) -> Callable[[Config, Facts], bool]:
    return lambda _, facts: facts.nobody_reads(key)


TASK_KEYS = {
    "nice": "under {scheduler}. Only cfs and eevdf read it, and fifo and round-robin read priority.",
    "priority": "under {scheduler}. Only fifo and round-robin read it, and cfs and eevdf read nice.",
    "time_slice": "under {scheduler}. Only eevdf reads it.",
}

# The first rule that holds for a key gives the reason.
# fmt: off
RULES = [
    Rule((Machine, Cluster), "frequency", _has_no_cycles,
         "on the times, since the work is stated as time at it. Add the work_frequency at which it took that long."),
    Rule(Machine, "groups", _unread("groups"), "under {scheduler}. Only cfs and eevdf balance over groups."),
    Rule(Machine, "groups", lambda _, f: f.nothing_moves, NO_MOVES),
    Rule(Cluster, "cores_per_node", _nodes_do_not_matter,
         "while threads are pinned and all cores have the same noise."),
    Rule(Replay, "housekeeping", _each_cpu_has_its_core, "while each core replays its own recorded CPU."),
    Rule(Network, "node", lambda _, f: f.board.noise.node_cores == 1, "while each node has one rank."),
    Rule(Link, "G O S", _sends_single_bytes, "on messages of one byte. Give workload.size."),

    *(Rule(TaskConfig, key, _unread(key), why) for key, why in TASK_KEYS.items()),
    Rule(TaskConfig, " ".join(TASK_KEYS), lambda _, f: f.no_core_is_shared, OWN_CORES),
    Rule(TaskConfig, "", lambda task, f: f.workload.duration and task.start >= f.workload.duration,
         "because its start is not within workload.duration."),
    Rule((TaskConfig, Phases, ProgramReplay, StandInProgram), "profile trace", _unread("profile"), NO_CACHES),
    Rule((Phases, StandIn), "pinned", lambda _, f: f.workers > f.board.cores,
         "with more threads than cores: the scheduler places them."),
    Rule(Phases, "spin", _only_the_ledger_sees_spinning, "on the run time " + OWN_CORES),
    Rule(Phases, "size", _bytes_are_free, "on a network without G or O, up to its S."),
    Rule(ProgramReplay, "preemption", lambda replay, f: f.workload is replay and not replay._prepared().was_preempted,
         "because no thread of the recording was kept off its core."),
    Rule(StandInProgram, "delay probability tick", lambda _, f: not getattr(f.workload, "jitter", True),
         "while workload.jitter is false."),
    Rule(StandInProgram, "delay", lambda program, _: not program.probability, "with a probability of 0."),
    Rule(Barriers, "mutexes held", lambda pattern, _: not pattern.sections, "without sections."),
    Rule(SuperFunctions, "longest_wait", lambda workload, _: not workload._replay, "without recordings."),
    Rule(SuperFunctions, "spread", lambda workload, _: not workload.programs, "without invented programs."),
    Rule(parts.Handler, "subsystem", _unread("subsystem"),
         "under {scheduler}. Only disaggregate-os reads it."),
    Rule(parts.Program, "single_threaded", _unread("single_threaded"), "but under flexsc with a linux_cost."),

    Rule(Profile, "* -cpi -code -description", _unread("profile"), NO_CACHES),
    Rule(Profile, "code", lambda profile, f: f.nobody_reads("profile") and not _names_a_type(profile, f), NO_CACHES),
    *(Rule(Profile, key, _every_phase_replaces(key), "because every phase replaces it.")
      for key in Stage.model_fields if key != "work"),
    Rule(Profile, "references overlap", _lacks("data"), "without data."),
    Rule(Profile, "fetches", _lacks("code"), "without code."),
    Rule(Region, "recurrence", lambda region, _: region.pattern != "calls", 'unless the pattern is "calls".'),
    Rule(Region, "skew", lambda region, _: region.pattern == "loop", "in a loop."),
    Rule(Region, "with_kernel", _unread("with_kernel"),
         "but in the kernel's own profile, on a machine with an OS cache."),

    Rule(PerPhase, "", lambda _, f: f.known_workload and not f.workload_is(Phases) and not f.workload._passes_messages,
         "on a {workload} workload, which has no phases."),
    Rule(SyncDelays, "", lambda _, f: f.workload_is(Tasks, SuperFunctions),
         "on a {workload} workload, whose threads make no calls that bear delays."),
    Rule(SyncDelays, "signal signal_wait unlock lock_unlock", lambda _, f: f.workload_is(Phases),
         "on phases. A barrier opens by a broadcast."),
    Rule(SyncDelay, "duration", lambda delay, _: not delay.probability, "with a probability of 0."),
    Rule(Periodic, "aligned", lambda source, _: source.offset is not None and isinstance(source.duration, Constant),
         "with an offset and a constant duration, which align the cores already."),
    Rule((Periodic, Poisson, Throttle), "aligned", lambda _, f: f.board.cores == 1, "on one core."),
    Rule((PerPhase, Throttle), "handler", lambda *_: True, "in a source that runs none of the kernel's code."),
    Rule(NoiseSource, "handler", _unread("handler"),
         'without a recorded kernel. Set machine.memory.kernel to "linux", or to a file of record system.'),
]
# fmt: on
