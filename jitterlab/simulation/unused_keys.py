"""Keys that a scenario names and that have no effect."""

from jitterlab.base.config import dotted
from jitterlab.base.kinds import is_built_in
from jitterlab.hardware.memory.doubts import of_interval, of_latencies
from jitterlab.noise.delays import SyncDelays
from jitterlab.simulation.memory_checks import named_references
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.tasks import Tasks


def of_plan(plan: Plan) -> list[str]:
    """Warn of each key that is known before the run to have no effect."""
    found = []
    workload = plan.scenario.workload
    if plan.noise.mean_delay_ns and is_built_in(type(workload)) and not isinstance(workload, Phases):
        found.append(f"A per-phase source has no effect on a {workload.kind} workload, which has no phases.")
    return found + of_scenario(plan.scenario)


def of_unmet_delays(plan: Plan, runs: Runs) -> list[str]:
    """Warn of each `sync` source that took no time in any run."""
    met = [name for number, name in enumerate(plan.noise.names) if any(run.stolen[number] for run in runs.noisy)]
    return [
        f"{dotted('noise', name)} delayed no call. Only calls of its kinds that block, or wake a blocked thread, bear "
        "its delays, and a wait that ends while it spins bears none."
        for name, source in plan.scenario.noise.items()
        if isinstance(source, SyncDelays) and source.enabled and not any(each.startswith(f"{name}/") for each in met)
    ]


def of_scenario(scenario: Scenario) -> list[str]:
    """Warn of keys that have no effect, and of a memory system that looks misstated."""
    machine, workload, scheduler, found = scenario._machine, scenario.workload, scenario.scheduler, []
    if machine.memory is None and named_references(scenario):
        found.append("A profile or trace has no effect on a machine without caches. Add a [machine.memory].")
    if machine.memory is None and machine.bus and machine.bus.bandwidth:
        found.append("The bus's bandwidth has no effect on a machine without caches. Add a [machine.memory].")
    asks = isinstance(workload, Phases | Tasks) and any(task.time_slice for task in workload.tasks.values())
    if asks and is_built_in(type(scheduler)) and scheduler.kind != "eevdf":
        found.append(f"A task's time_slice has no effect under {scheduler.kind}. Only eevdf reads it.")
    if memory := machine._memory:
        found += of_latencies(memory, machine.frequency) + of_interval(memory)
    return found
