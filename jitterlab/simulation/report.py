"""Turn a scenario's runs into a `Result` that leads with its answer."""

from typing import Any

import numpy as np

from jitterlab.base import files
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.display.result import Layout, Result
from jitterlab.hardware.machine import Machine
from jitterlab.noise.inspection import describe_noise
from jitterlab.noise.recording import digests
from jitterlab.noise.replay import Replay
from jitterlab.simulation import figures
from jitterlab.simulation.caveats import warnings
from jitterlab.simulation.charts import charts_of
from jitterlab.simulation.memory_checks import named_references
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.unused_keys import of_unmet_delays
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.tasks import Tasks
from jitterlab.workloads.traces.trace import Trace


def _describe_interference(plan: Plan, summary: dict[str, Any]) -> str:
    sources = [source for source in plan.scenario.noise.values() if source.enabled]
    as_recorded = len(sources) == 1 and isinstance(sources[0], Replay) and not (sources[0].without or sources[0].cores)
    if as_recorded and len(plan.noise.recordings) == 1:
        return describe_noise(plan.noise.recordings[0])
    workload = plan.scenario.workload
    daemons = sum(task.background for task in workload.tasks.values()) if isinstance(workload, Phases | Tasks) else 0
    besides = f", not counting {counted(daemons, 'background task')}" if daemons else ""
    return f"Noise takes {format_percent(summary['noise_fraction'])} of the cores' time{besides}."


def _is_undisturbed(plan: Plan, summary: dict[str, Any]) -> bool:
    """Tell whether the run is its own ideal, so that its slowdown answers nothing."""
    return not plan.noise.names and summary["slowdown"] == 0


def _answer(plan: Plan, summary: dict[str, Any], runs: Runs) -> str:
    """Say in a sentence what the noise costs, or without noise how fast the program is."""
    scenario, workload = plan.scenario, plan.scenario.workload
    program = "the workload"
    if isinstance(workload, Phases):
        program = f"a program with {format_time(workload.work.reduced.mean, 3)} phases"
    place = counted(scenario.cores, "rank" if scenario.cluster else "core")
    if np.isnan(summary["slowdown"]):
        if any(run.work for run in runs.ideal):
            return f"On {place}, {program} gets no work done at all, so its slowdown has no bound."
        if workload.duration is None and summary["runtime_ns"]:
            return f"On {place}, {program} takes {format_time(summary['runtime_ns'])}, and undisturbed no time at all."
        return f"On {place}, {program} does no work, so it has no slowdown."
    if _is_undisturbed(plan, summary):
        if workload.duration is None:
            return f"On {place}, with no noise, {program} takes {format_time(summary['runtime_ns'])}."
        return f"On {place}, with no noise, {program} gets {summary['throughput']:.3g} cores' worth of work done."
    change, low, high = (summary[key] for key in ("slowdown", "slowdown_low", "slowdown_high"))
    how = f"runs {format_percent(change)} slower"
    if change < 0 and not high > 0:
        how, low, high = f"takes {format_percent(-change)} less time", -high, -low
    interval = f" (95% interval: {format_percent(low)} to {format_percent(high)})" if low < high else ""
    return f"On {place}, {program} {how} than it would undisturbed{interval}."


def provenance(plan: Plan) -> dict[str, Any]:
    """Return the resolved scenario, and a digest of each recording and trace that it read."""
    scenario = plan.scenario
    resolved = scenario.to_dict(defaults=True)
    if scenario.cluster is None:
        resolved["machine"] = (scenario.machine or Machine()).to_dict(defaults=True)
    traces = {each.file for each in named_references(scenario) if isinstance(each, Trace) and each.file.is_file()}
    inputs = digests(plan.noise.recordings + scenario.workload._recordings()) | {
        str(file): files.digest(file) for file in sorted(traces)
    }
    return {"seed": scenario.seed, "config": resolved, "inputs": inputs}


def describe(plan: Plan, runs: Runs) -> Result:
    """Return the result of `simulate`."""
    scenario, names = plan.scenario, plan.noise.names
    summary, tables = figures.summarise(plan, runs), figures.tables(plan, runs)
    details = ["replications", "ledger", *(["threads"] if isinstance(scenario.workload, Phases) else [])]
    details += ["sources"] if runs.what_if else []
    charts, found = charts_of(summary, tables), warnings(plan, summary) + of_unmet_delays(plan, runs)
    sentences, fractions, hidden = [_answer(plan, summary, runs)], ["gain"], []
    undisturbed = _is_undisturbed(plan, summary)
    for feature in plan.features.values():
        section = feature.describe(plan, runs)
        tables |= section.tables
        charts |= section.charts
        found += section.warnings
        if section.headline:
            sentences.insert(0 if undisturbed and section.leads else len(sentences), section.headline)
        fractions += section.fractions
        details += section.details
        hidden += section.hidden
    if undisturbed:
        charts["replications"] = charts.pop("replications")  # a flat line, so not the first plot
    elif not np.isnan(summary["slowdown"]):
        sentences.append(_describe_interference(plan, summary))
    if runs.what_if and "unattributed" in plan.noise.origins and len(names) > 1:
        found.append(
            "Removing a named source leaves the unattributed time around its detours, such as the way into and out of "
            "each interrupt. The real gain can be larger, most of all for the tick in a virtual machine."
        )
    layout = Layout("simulation", charts, fractions, details, hidden)
    return Result(summary, tables, found, provenance(plan), " ".join(sentences), layout)
