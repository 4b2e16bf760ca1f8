"""Turn a scenario's runs into a `Result` that leads with its answer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jitterlab.analysis.inspection import describe_noise
from jitterlab.base import files
from jitterlab.base.config import ConfigError
from jitterlab.base.errors import shown
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.base.units import counted, format_percent, format_time
from jitterlab.display.result import Layout, Result
from jitterlab.engine.report import Section
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.replay import Replay
from jitterlab.recordings.recording import digests
from jitterlab.simulation import figures, logs, replayed
from jitterlab.simulation.caveats import warnings
from jitterlab.simulation.charts import charts_of
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.sampling_error import tables_of
from jitterlab.simulation.unseen import Unseen
from jitterlab.simulation.unused_keys import of_runs
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.replay.workload import ProgramReplay
from jitterlab.workloads.tasks import Tasks
from jitterlab.workloads.trace import Trace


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


def _answer(plan: Plan, summary: dict[str, Any], runs: Runs, unseen: Unseen) -> str:
    """Say in a sentence what the noise costs, or without noise how fast the program is."""
    scenario, workload = plan.scenario, plan.scenario.workload
    program = "the workload"
    if isinstance(workload, Phases):
        program = f"a program with {format_time(workload.work.reduced.mean * plan.board.work_factor, 3)} phases"
    place = counted(scenario.cores, "rank" if scenario.cluster else "core")
    if plan.sized:
        program, place = "the program", counted(scenario._ranks, "rank")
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
    if change < 0 and not high > 0 and not unseen.reason:
        how, low, high = f"takes {format_percent(-change)} less time", -high, -low
    return f"On {place}, {program} {how} than it would undisturbed{interval_text(low, high, unseen)}."


def interval_text(low: float, high: float, unseen: Unseen) -> str:
    """Write a slowdown's interval for a headline."""
    if not unseen.reason:
        return f" (95% interval: {format_percent(low)} to {format_percent(high)})" if low < high else ""
    known = "" if np.isnan(low) else f"95% interval: from {format_percent(low)}, with "
    return f" ({known}no upper bound; for one, {unseen.fix})"


def _other_files(plan: Plan) -> list[Path]:
    named = [demand.references for demand in plan.scenario.workload.memory_demands(plan.scenario.cores)]
    traces = {each.file for each in named if isinstance(each, Trace) and each.file.is_file()}
    memory = plan.scenario.machine and plan.scenario.machine.memory
    if memory and memory.is_enabled() and isinstance(kernel := getattr(memory.kernel, "file", None), Path):
        traces.add(kernel)
    return sorted(traces) + plan.scenario.workload._files()


def inputs(plan: Plan) -> list[files.PathLike | None]:
    """Return the files that a plan reads."""
    return [*(each.path for each in plan.noise.recordings + plan.scenario.workload._recordings()), *_other_files(plan)]


def of_recordings(noise: NoiseModel, unseen: Unseen) -> dict[str, Any]:
    """Return the keys that a summary has only under recordings."""
    return {"replay": noise.sample.describe(), "record_at_least_ns": unseen.record_ns} if noise.sample else {}


def provenance(plan: Plan) -> dict[str, Any]:
    """Return the resolved scenario, and a digest of each recording and trace that it read."""
    scenario = plan.scenario
    resolved = scenario.to_dict(defaults=True)
    if scenario.cluster is None and (scenario.machine or not plan.sized):
        resolved["machine"] = (scenario.machine or Machine()).to_dict(defaults=True)
    digested = digests(plan.noise.recordings + scenario.workload._recordings())
    digested |= {str(file): files.digest(file) for file in _other_files(plan)}
    return {"seed": scenario.seed, "config": resolved, "inputs": digested}


@naming_plug_ins()
def _section(plan: Plan, key: str, runs: Runs) -> Section:
    """Return a part's section, whose tables' intervals allow for the recordings."""

    def of(some: Runs) -> Section:
        section = plan.parts[key].report_section(some.of_part(plan.board, key))
        if not isinstance(section, Section):
            raise ConfigError(key, f"report_section() returned {shown(section)}. Return a jl.Section.")
        return replace(section, tables=logs.checked(key, section.tables, ()))

    whole = of(runs)
    return replace(whole, tables=tables_of(runs, lambda some: whole.tables if some is runs else of(some).tables))


def describe(plan: Plan, runs: Runs, what_if: bool = False) -> Result:
    """Return the result of `simulate`, with the tables of any variants that were run."""
    scenario = plan.scenario
    (summary, unseen), tables = figures.assess(plan, runs), figures.tables(plan, runs)
    summary |= of_recordings(plan.noise, unseen)
    if plan.sized and isinstance(scenario.workload, ProgramReplay):
        summary |= {"operations": plan.sized.operations, "rules": scenario.workload.rules}
    if what_if:
        tables["what_if"] = figures.compare_variants(plan, runs, "source", "slowdown_without", unseen)
    if any(kind == "remedy" for kind, _ in runs.variants):
        tables["remedies"] = figures.compare_variants(plan, runs, "remedy", "slowdown", unseen)
    details = ["replications", "ledger", *(["threads"] if isinstance(scenario.workload, Phases) else [])]
    details += ["sources"] if what_if else []
    charts, found = charts_of(summary, tables), unseen.warnings + warnings(plan, summary) + of_runs(plan, runs)
    sentences, fractions, hidden = [_answer(plan, summary, runs, unseen)], ["gain"], []
    undisturbed = _is_undisturbed(plan, summary)
    logged = logs.tables(runs.numbers, runs.noisy)
    sections = {key: _section(plan, key, runs) for key in plan.parts}
    sections |= {"workload": replayed.section_of(plan, runs)} if plan.sized else {}
    for key, section in [
        *sections.items(),
        ("parts", Section(logged, {}, logs.warnings(plan.board, runs.noisy), details=[*logged])),
    ]:
        tables |= logs.checked(key, section.tables, tables)
        charts |= section.charts_of(tables) | section.charts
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
    layout = Layout("simulation", charts, fractions, details, hidden)
    origin = provenance(plan)
    origin["config"]["replications"] = len(runs.noisy)  # so that this config gives the same answer
    return Result(summary, tables, found, origin, " ".join(sentences), layout)
