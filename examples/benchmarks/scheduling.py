"""The speed of the cache-scheduling case study, and how the cost of a scheduling decision grows with the tasks."""

import time
from collections.abc import Callable

from timing import report

import jitterlab as jl
from jitterlab.engine.events import Switched
from jitterlab.simulation.plan import Plan

PAPERS_INSTRUCTIONS_A_SECOND = 4.5e6  # it gives 4 to 5 million
NAPPING = {"work": {"kind": "exponential", "mean": "1ms"}, "sleep": {"kind": "exponential", "mean": "1ms"}}


def cpu_time(run: Callable[[], object], rounds: int = 3) -> float:
    """Return the least of several, so the first may compile kernels."""
    times = []
    for _ in range(rounds):
        began = time.process_time()
        run()
        times.append(time.process_time() - began)
    return min(times)


def case_study() -> None:
    scenario = jl.Scenario.preset("core2-quad").update({"placement.kind": "hybrid"})
    report("analytic memory, CPU seconds for 10 simulated", cpu_time(lambda: jl.simulate(scenario)), at_most=10)
    detailed = scenario.update({"machine.memory.kind": "detailed", "workload.duration": "20ms"})
    rate = jl.simulate(detailed).summary["instructions"] / cpu_time(lambda: jl.simulate(detailed), 2)
    report("detailed memory, million instructions a second", rate / 1e6)
    report("  times the paper's speed, on another machine", rate / PAPERS_INSTRUCTIONS_A_SECOND)


def decision_cost(kind: str, cores: int, task: dict[str, object], tasks: int) -> float:
    """Return the whole engine's seconds for each task that is picked, between two lengths of run."""
    seconds, picks = [], []
    for duration in (4 / cores, 24 / cores):
        workload = jl.Tasks(duration=f"{duration}s", tasks={str(n): task | {"nice": n % 3} for n in range(tasks)})
        plan = Plan(jl.Scenario(machine={"cores": cores}, scheduler={"kind": kind}, workload=workload))
        switches = []
        observers = [lambda run, switches=switches: run.listen(Switched, switches.append)]
        plan.run(1, observers=observers)
        picks.append(sum(switch.thread is not None for switch in switches))
        seconds.append(cpu_time(lambda plan=plan: plan.run(1)))
    return (seconds[1] - seconds[0]) / (picks[1] - picks[0])


def decisions() -> None:
    for kind in ("cfs", "eevdf"):
        for case, cores, task in (("busy tasks on 1 core", 1, {}), ("tasks that sleep and move, on 4", 4, NAPPING)):
            few, many = (decision_cost(kind, cores, task, tasks) for tasks in (10, 1000))
            print(f"{kind}, {case}: {1e6 * few:.1f} µs a decision with 10 tasks, {1e6 * many:.1f} with 1,000")
            report("  times as long", many / few, at_most=3)


if __name__ == "__main__":
    case_study()
    decisions()
