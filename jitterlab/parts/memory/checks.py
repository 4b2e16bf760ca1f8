"""What can be told of a scenario's memory system before it runs: its cost, its errors and its doubtful parts."""

from jitterlab.base.config import ConfigError
from jitterlab.base.units import counted
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.tasks import TaskConfig, Tasks
from jitterlab.workloads.traces.trace import Trace

MAX_INSTRUCTIONS = 10**13  # of detailed memory over a whole simulation, which is days of work
_USUAL_RATE = 5 * 10**7  # of them in a second; only a message uses it


def _programs(scenario: Scenario) -> list[tuple[Phases | TaskConfig, Profile | Trace]]:
    workload = scenario.workload
    if not isinstance(workload, Phases | Tasks):
        return []
    programs: list[Phases | TaskConfig] = [*workload.tasks.values()]
    if isinstance(workload, Phases):
        programs.append(workload)
    return [(program, each) for program in programs for each in (program.profile, program.trace) if each is not None]


def named_references(scenario: Scenario) -> list[Profile | Trace]:
    """Return the profiles and traces that a built-in workload names."""
    return [references for _, references in _programs(scenario)]


def _threads(program: Phases | TaskConfig, cores: int) -> int:
    return program.threads or cores if isinstance(program, Phases) else 1


def _busy_share(program: Phases | TaskConfig) -> float:
    if isinstance(program, Phases) or program.work is None or program.sleep is None:
        return 1.0
    return program.work.reduced.mean / (program.work.reduced.mean + program.sleep.reduced.mean)


def detailed_instructions(scenario: Scenario, time_ns: float, noise_share: float) -> float:
    """Return about how many instructions detailed memory simulates in one run of this length, if nothing stalls."""
    machine, workload = scenario._machine, scenario.workload
    memory = machine._memory
    if memory is None or memory.kind != "detailed":
        return 0.0
    programs = _programs(scenario)
    each_cycle = sum(_threads(each, machine.cores) * _busy_share(each) / used.cpi for each, used in programs)
    each_cycle = min(each_cycle, machine.cores / min((used.cpi for _, used in programs), default=1))
    if workload.kind in ("stand-in", "superfunctions"):
        each_cycle = machine.cores
    each_cycle += machine.cores * noise_share / memory.kernel.cpi
    return float(each_cycle * time_ns * machine.frequency / 1e9 / memory.sample)


def require_affordable(instructions: float, replications: int) -> None:
    """Refuse a simulation whose every run has so many `instructions` in detailed memory, if it would take days."""
    if (total := instructions * replications) > MAX_INSTRUCTIONS:
        raise ConfigError(
            "machine.memory.kind",
            f"detailed memory would simulate up to {total:.1e} instructions in {counted(replications, 'replication')}, "
            f"for about {total / _USUAL_RATE / 86_400:,.0f} days, and the limit is {MAX_INSTRUCTIONS:.0e}. "
            'Use "analytic", a `sample`, a shorter workload or fewer replications.',
        )


class Rehearsals:
    """Builds scenarios' memory systems and opens their streams, for a caller that keeps nothing else of a run."""

    def __init__(self) -> None:
        self._seen: dict[str, list[str]] = {}

    def warnings(self, scenario: Scenario) -> list[str]:
        """Return the warnings that a run would give as it starts, or raise its error."""
        from jitterlab.simulation.composition import memory_system

        machine = scenario._machine
        if machine._memory is None:
            return []
        # Two threads of a program show all that sharing can.
        streams = [used for each, used in _programs(scenario) for _ in range(min(_threads(each, machine.cores), 2))]
        key = repr((machine.cores, machine.frequency, machine.memory, streams))
        if key not in self._seen:
            from jitterlab.parts.memory.cursor import Cursor

            memory = memory_system(machine._memory, machine, 0)
            for owner, references in enumerate(streams, 1):
                Cursor(memory, owner, owner, references, False)
            self._seen[key] = list(memory.warnings)
        return self._seen[key]
