"""Find the two costs of the SchedTask study, from runs under Linux alone, and write them to its costs.toml.

A switch takes as many instructions as it did in the clones, at the pace that the simulated cores keep there.
TMigrate gets as many as make it the paper's 3.2% of the time, if it runs once for each change of SuperFunction.
"""

import statistics

import jitterlab as jl
from jitterlab.parts.superfunctions.schedtask import heatmap_instructions
from jitterlab.studies.schedtask import published, scenarios

HEADER = "# Written by examples/calibration/superfunctions.py, from runs under the Linux baseline alone.\n"
SCALE = scenarios.QUICK


def costs_in(program: str) -> tuple[float, float]:
    """Return the nanoseconds of a switch, and the changes of SuperFunction in a cycle."""
    base = scenarios.machine(SCALE)
    changes = {"workload": scenarios.workload(program, base, {}), "scheduler": scenarios.linux(SCALE, 0), "seed": 0}
    scenario = base.update(changes)
    types = jl.simulate(scenario).tables["superfunctions"]
    system = scenario.workload._recordings()[0].system
    own = system.stints[(system.types["category"] == "scheduler").to_numpy()[system.stints["type"]]]
    switch = own["instructions"].sum() / own["function"].nunique() if len(own) else float("nan")
    calls = types[types["category"] == "system call"]
    ns_an_instruction = calls["time_ns"].sum() / calls["instructions"].sum()
    picks = 2 * calls["started"].sum() + types["started"][types["category"] == "bottom half"].sum()
    return switch * ns_an_instruction, picks / (types["time_ns"].sum() * base.machine.frequency / 1e9)


if __name__ == "__main__":
    found = {program: costs_in(program) for program in published.PROGRAMS}
    for program, (switch_ns, rate) in found.items():
        print(f"{program}: a switch takes {switch_ns:,.0f} ns, and a SuperFunction runs for {1 / rate:,.0f} cycles")
    switch_ns = statistics.median(each for each, _ in found.values() if each > 0)
    cycles = (
        published.SCHEDULING_SHARE / (1 - published.SCHEDULING_SHARE) / statistics.fmean(r for _, r in found.values())
    )
    tmigrate = max(round(cycles) - heatmap_instructions(jl.SchedTask().heatmap_bits), 1)
    scenarios.COSTS.write_text(f"{HEADER}switch_ns = {switch_ns:.0f}\ntmigrate_instructions = {tmigrate}\n")
