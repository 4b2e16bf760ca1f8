"""The exhaustive search for a scenario's best and worst fixed mappings."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from jitterlab.base import files
from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError
from jitterlab.base.progress import progress
from jitterlab.base.units import counted, format_percent
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.parts.memory.sampling import Findings
from jitterlab.predict.placement.mappings import Mapping, Mappings, cores_of, split, written
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.report import provenance
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.simulate import as_scenario
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.tasks import Tasks

MOST_MAPPINGS = 20_000


def independent_cores(machine: Machine, programs: Sequence[object]) -> int:
    """Return the size of the sets of cores that cannot affect one another, and so can be simulated one at a time."""
    assert machine.memory is not None
    limited = machine.memory.bandwidth or (machine.bus and machine.bus.bandwidth)
    profiles = [each for each in programs if isinstance(each, Profile)]
    phases = [*profiles, *(phase for profile in profiles for _, phase in profile.stages())]
    shares_pages = any(use.region.shared for phase in phases for use in phase.uses())
    widest = max(cache.sharers(machine.cores) for cache in machine.memory.caches.values())
    return machine.cores if limited or shares_pages else widest


def _tasks_of(scenario: Scenario) -> Tasks:
    workload = scenario.workload
    for name in (name for name, part in scenario.parts.items() if part.is_enabled()):
        problem = "mappings take cores to be alike and apart, which a part may change."
        raise ConfigError(dotted("parts", name), f"{problem} Remove it, or sweep the tasks' cores.")
    if scenario._machine.core_types or ((dvfs := scenario._machine.dvfs) and dvfs.shared_by != 1):
        key = "machine.core_types" if scenario._machine.core_types else "machine.dvfs.shared_by"
        raise ConfigError(key, "mappings are told apart by the caches alone. Remove it, or sweep the tasks' cores.")
    if (bus := scenario._machine.bus) and bus.tells_cores_apart:
        raise ConfigError(
            "machine.bus.arbiter", "mappings take cores to be alike. Remove it, or sweep the tasks' cores."
        )
    if scenario._machine._memory is None:
        raise ConfigError("machine.memory", "without caches, every mapping is as good. Add [machine.memory].")
    for name, each in scenario._machine._memory.caches.items():
        if any(partition.cores for partition in each.partitions.values()):
            problem = "mappings are told apart by the caches alone. Partition by `tasks`, or sweep the tasks' cores."
            raise ConfigError(dotted("machine", "memory", "caches", name, "partitions"), problem)
    if not isinstance(workload, Tasks):
        raise ConfigError("workload.kind", 'only independent programs can be mapped. Make it "tasks".')
    for name, task in workload.tasks.items():
        if task.profile is None and task.trace is None:
            raise ConfigError(dotted("workload", "tasks", name), "it makes no references. Name a profile or a trace.")
        if task.background:
            raise ConfigError(dotted("workload", "tasks", name, "background"), "every task is scored. Remove this key.")
    return workload


def rank_mappings(scenario: Scenario | files.PathLike) -> Result:
    """Simulate a `tasks` scenario under every distinct fixed mapping that balances its cores, and rank them.

    A mapping's `speed` is the mean over the tasks of their CPI alone over their CPI in it. Each is run once, with
    the scenario's scheduler, memory and duration, and without its noise, its policy or its own affinities.
    """
    scenario = as_scenario(scenario).update({"noise": None, "placement": None, "replications": 1})
    workload, machine = _tasks_of(scenario), scenario._machine
    names, tasks = list(workload.tasks), list(workload.tasks.values())
    space = Mappings(len(names), machine.cores, machine.domains)
    if space.count > MOST_MAPPINGS:
        raise InputError(
            f"{counted(len(names), 'task')} on {counted(machine.cores, 'core')} have {space.count:,} mappings, and "
            f"the limit is {MOST_MAPPINGS:,}. Use fewer, or `place`, which searches without trying them all."
        )
    warnings: list[str] = []

    @cache
    def run(part: Mapping) -> dict[int, tuple[float, float]]:
        where = dict(sorted(cores_of(part).items()))
        pinned = {names[task]: tasks[task].model_copy(update={"cores": (core,)}) for task, core in where.items()}
        trial = scenario.model_copy(update={"workload": workload.model_copy(update={"tasks": pinned})})
        found: Findings = Plan(trial).run(1).findings["machine.memory"]
        warnings.extend(warning for warning in found.warnings if warning not in warnings)
        return {task: _cpi_and_mpki(found, names[task], machine) for task in where}

    size = independent_cores(machine, [task.profile for task in tasks])
    alone = np.array([run(((task,),))[task][0] for task in range(len(names))])
    mappings, figures = list(space), np.zeros((space.count, len(names), 2))
    with progress("Trying every mapping", len(mappings)) as advance:
        for number, mapping in enumerate(mappings):
            for part in filter(any, split(mapping, size)):
                for task, values in run(part).items():
                    figures[number, task] = values
            advance(number + 1)

    speeds = alone / figures[:, :, 0]
    order = np.argsort(-speeds.mean(axis=1), kind="stable")
    speeds, figures, mappings = speeds[order], figures[order], [mappings[number] for number in order]
    ranks, means = np.arange(1, len(order) + 1), speeds.mean(axis=1)
    texts = [written(mapping, names, machine._cores_a_cache) for mapping in mappings]
    by_task = {
        "rank": np.repeat(ranks, len(names)),
        "thread": names * len(ranks),
        "core": [core for mapping in mappings for _, core in sorted(cores_of(mapping).items())],
        "cpi": figures[:, :, 0].ravel(),
        "mpki": figures[:, :, 1].ravel(),
        "speed": speeds.ravel(),
    }
    gain = means[0] / means[-1] - 1
    chart = Curves(
        "Every mapping", Axis("rank", "count"), Axis("mean speed, of that alone", "percent"), [Series("", ranks, means)]
    )
    return Result(
        {"mappings": len(ranks), "gain_over_worst": gain, "best": texts[0], "worst": texts[-1]},
        {"mappings": pd.DataFrame({"rank": ranks, "speed": means, "mapping": texts}), "tasks": pd.DataFrame(by_task)},
        warnings,
        provenance(Plan(scenario)),
        f"The best of {counted(len(ranks), 'mapping')} is {format_percent(gain)} faster than the worst.",
        Layout("Mappings", {"mappings": chart}, fractions=["gain_over_worst", "speed"], details=["tasks"]),
    )


def _cpi_and_mpki(found: Findings, name: str, machine: Machine) -> tuple[float, float]:
    assert machine.memory is not None
    owner = found.owners.index(name, 1) if name in found.owners[1:] else None
    if owner is None or not (instructions := found.stats.instructions[owner].sum()):
        raise ConfigError("workload.duration", f"task {name!r} does not get to run in this time. Lengthen it.")
    misses = found.stats.misses[owner, :, found.stats.levels.index(machine.memory.last_level)].sum()
    return found.cpu_ns[owner] * machine.frequency / 1e9 / instructions, 1000 * misses / instructions
