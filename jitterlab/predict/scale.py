"""From one node's noise to its cost on many ranks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base import files
from jitterlab.base.config import ConfigError
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_RANKS
from jitterlab.base.units import counted, format_time, parse_option_time
from jitterlab.cluster.collectives import grid
from jitterlab.cluster.network import DEFAULT_PRESET, parse_network
from jitterlab.display.charts import Axis, Chart, Curves, Heatmap, Series
from jitterlab.display.result import Result
from jitterlab.simulation import report
from jitterlab.simulation.caveats import NO_NETWORK, missed_noise
from jitterlab.simulation.charts import gain_chart
from jitterlab.simulation.figures import summarise
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.scenario import Noise, Scenario
from jitterlab.simulation.simulate import replicate
from jitterlab.workloads.phases import Phases

_USUAL_RANKS = 4096
_USUAL_PHASES = 100
_SCALING_KEYS = ("slowdown", "runtime", "ideal")


def cluster_scenario(scenario: Scenario | None = None, *, quiet: bool = False) -> Scenario:
    """Return a scenario as a cluster, whose nodes are its machine.

    One that describes only noise gets the usual program and network. So does None, which stands for the
    example noise unless it is to be `quiet`.
    """
    if scenario is None:
        scenario = Scenario() if quiet else Scenario.preset().update({"machine": None, "workload": None})
    if scenario.cluster is not None:
        return scenario
    for part in ("dvfs", "memory"):
        if getattr(scenario._machine, part) is not None:
            problem = "a cluster's ranks are plain cores, so scaling would ignore it."
            raise ConfigError(f"machine.{part}", f"{problem} Remove it, or use sweep to vary machine.cores.")
    clock = {key: value for key, value in scenario._machine.to_dict().items() if key.endswith("frequency")}
    changes = {"machine": None, "cluster": {"ranks": _USUAL_RANKS, "cores_per_node": scenario.cores} | clock}
    if not scenario.model_fields_set & {"machine", "workload"}:
        return scenario.update(changes | {"workload.phases": _USUAL_PHASES, "cluster.network.preset": DEFAULT_PRESET})
    return scenario.update(changes)


def _starting_point(source: object, quiet: bool) -> Scenario:
    if source is None or isinstance(source, Scenario):
        return cluster_scenario(source, quiet=quiet)
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml":
        return cluster_scenario(Scenario.load(source))
    return cluster_scenario(quiet=True).with_noise(source)  # type: ignore[arg-type]


def _words(listed: object) -> list[Any]:
    if isinstance(listed, str):
        return [word.strip() for word in listed.split(",")]
    return list(listed) if isinstance(listed, Iterable) else [listed]


def _rank_counts(ranks: object, largest: int) -> list[int]:
    if ranks is None:
        return sorted({4**power for power in range(13) if 4**power < largest} | {largest})
    counts = set()
    for word in _words(ranks):
        if not (isinstance(word, Integral | str) and str(word).isdecimal() and str(word).strip("0")):
            raise InputError(f"ranks: {shown(word)} is not a count of ranks. Write whole numbers, as in 1,64,4096.")
        if str(word).startswith("0"):
            raise InputError(f"ranks: {shown(word)} begins with 0. Commas part the counts, so write 1,024 as 1024.")
        if len(str(word)) > 20 or int(word) > MAX_RANKS:
            raise InputError(f"ranks: {shown(word)} is above the limit of {MAX_RANKS:,}. Give fewer.")
        counts.add(int(word))
    if not counts:
        raise InputError("ranks: the list is empty. Give counts, as in 1,64,4096.")
    return sorted(counts)


def scale(
    source: Scenario | Noise | None = None,
    *,
    ranks: Iterable[int] | int | str | None = None,
    phases: int | None = None,
    work: object = None,
    collective: str | None = None,
    size: object = None,
    network: object = None,
    replications: int | None = None,
    seed: int | None = None,
    what_if: bool = False,
    map_work: Sequence[object] | str | None = None,
    export_goal: files.PathLike | None = None,
    goal: files.PathLike | None = None,
    rules: str = "default",
    offsets: Sequence[object] | str | None = None,
) -> Result:
    """Predict the slowdown at each count of `ranks`, under a scenario's noise or that of recordings.

    Without a scenario, the program has 100 phases of 1 ms with a barrier, on LogGOPSim's default network.
    `what_if` ranks the sources and the usual remedies at the largest count. `map_work` lists phase lengths
    for a map over ranks and phase length. `export_goal` writes the largest count's program as GOAL.

    With `goal`, that schedule is the program, and only a scenario's or recording's noise applies. `rules` may
    then be "loggopsim", and `offsets` fixes each rank's place in the recording, in nanoseconds.
    """
    program = {"phases": phases, "work": work, "collective": collective, "size": size}
    scenario = _starting_point(source, quiet=goal is not None)
    assert scenario.cluster is not None
    changes: dict[str, Any] = {"replications": replications, "seed": seed}
    if network is not None:
        changes["cluster.network"] = parse_network(network, scenario.cluster.network)
    if goal is not None:
        from jitterlab.predict.schedules import run_schedule

        others = program | {"ranks": ranks, "map": map_work, "export-goal": export_goal, "what-if": what_if or None}
        if given := [name for name, value in others.items() if value is not None]:
            raise InputError(f"A GOAL schedule is the whole program, so --{given[0]} does not apply. Remove it.")
        chosen = scenario.update({key: value for key, value in changes.items() if value is not None})
        return run_schedule(goal, chosen, rules, None if offsets is None else _words(offsets), replications)
    if rules != "default" or offsets is not None:
        raise InputError(
            "--rules and --offsets apply to a GOAL schedule. Name one with --goal; --export-goal writes one."
        )
    if type(scenario.workload) is not Phases or scenario.workload.threads is not None:
        raise InputError("Scaling needs a phases workload with one thread a rank. Use that kind, without `threads`.")
    if scenario.workload.duration is not None or scenario.workload.tasks:
        raise InputError("Scaling takes no fixed duration and no background tasks. Remove them from the workload.")
    changes |= {f"workload.{key}": value for key, value in program.items()}
    scenario = scenario.update({key: value for key, value in changes.items() if value is not None})
    works = [] if map_work is None else sorted({parse_option_time("map", word) for word in _words(map_work)})
    return _scale(scenario, _rank_counts(ranks, scenario.cores), what_if, works, export_goal)


def _plan(scenario: Scenario, ranks: int, **workload: object) -> Plan:
    changes = {"cluster.ranks": ranks} | {f"workload.{key}": value for key, value in workload.items()}
    return Plan(scenario.update(changes), "arrays")


def _scale(
    scenario: Scenario, counts: list[int], what_if: bool, works: Sequence[int], export_goal: files.PathLike | None
) -> Result:
    assert scenario.cluster is not None
    cores_per_node = scenario.cluster.cores_per_node
    if cores_per_node is None and any(source.cores for source in scenario.noise.values()):
        # A source's `cores` are then ranks, and must stay valid at counts too small to have them.
        scenario = scenario.update({"cluster.cores_per_node": max(counts[-1], scenario.cores)})
    largest = _plan(scenario, counts[-1])  # made first, so that a size that cannot run is refused at once
    for work in works[-1:]:
        _plan(scenario, counts[-1], work=work)
    if export_goal is not None:
        from jitterlab.predict.schedules import export_schedule

        export_schedule(largest, export_goal)

    rows = [_summary(_plan(scenario, count)) for count in counts[:-1]]
    too_short = [counted(row["cores"], "rank") for row in rows if row["missed_noise"]]
    runs = replicate(largest, what_if=what_if)
    result = report.describe(largest, runs)
    scaling = _figures([*rows, result.summary], _SCALING_KEYS, ranks=counts)
    tables, charts = {"scaling": scaling}, {"scaling": _scaling_chart(scaling, result.summary["noise_fraction"])}
    if what_if:
        from jitterlab.predict.remedies import rank_remedies

        tables["remedies"] = rank_remedies(largest, runs, cores_per_node)
        judged = tables["remedies"].dropna(subset="slowdown")
        if len(judged):
            title = f"Gain from each remedy on {counts[-1]:,} ranks"
            charts["remedies"] = gain_chart(judged, "remedy", title, result.summary["slowdown"])
    if works:
        tables["map"], charts["map"], short_cells = _map(scenario, counts, works)
        too_short += short_cells
    layout = result._layout
    layout = replace(layout, title="scaling", charts=charts | layout.charts, details=[*layout.details, "sources"])
    return Result(
        result.summary | {"ranks": counts[-1]},
        tables | result.tables,
        result.warnings + _warnings(largest, too_short),
        result.provenance | {"ranks": counts},
        result.headline,
        layout,
    )


def _summary(plan: Plan) -> dict[str, Any]:
    summary = summarise(plan, replicate(plan))
    return summary | {"missed_noise": missed_noise(plan, summary)}


def _figures(summaries: list[dict[str, Any]], stems: Sequence[str], **keys: Sequence[int]) -> pd.DataFrame:
    wanted = [key for key in summaries[0] if key.startswith(tuple(stems))]
    return pd.DataFrame(keys | {key: np.array([summary[key] for summary in summaries], float) for key in wanted})


def _scaling_chart(scaling: pd.DataFrame, stolen: float | None) -> Chart:
    ranks = scaling["ranks"]
    series = [
        Series("slowdown", ranks, scaling["slowdown"], "marked", scaling["slowdown_low"], scaling["slowdown_high"]),
        Series("share of time stolen", ranks, [stolen or 0] * len(ranks), "reference"),
    ]
    return Curves(
        "Slowdown against ranks",
        Axis("ranks", "count", log=True),
        Axis("slowdown, with 95% interval", "percent"),
        series,
    )


def _map(scenario: Scenario, counts: list[int], works: Sequence[int]) -> tuple[pd.DataFrame, Chart, list[str]]:
    """Return the table, its chart, and the cells whose runs missed much of the noise."""
    cells = [(count, work) for work in works for count in counts]
    summaries = [_summary(_plan(scenario, count, work=work)) for count, work in cells]
    table = _figures(
        summaries, ["slowdown"], ranks=[count for count, _ in cells], work_ns=[int(work) for _, work in cells]
    )
    chart = Heatmap(
        "Slowdown over ranks and phase length",
        Axis("ranks", categories=[f"{count:,}" for count in counts]),
        Axis("phase length", categories=[format_time(work) for work in works]),
        Axis("slowdown", "percent", log=True),
        table["slowdown"].to_numpy().reshape(len(works), len(counts)),
    )
    too_short = [
        f"{counted(count, 'rank')} with {format_time(work)} phases"
        for (count, work), summary in zip(cells, summaries, strict=True)
        if summary["missed_noise"]
    ]
    return table, chart, too_short


def _warnings(plan: Plan, too_short: list[str]) -> list[str]:
    scenario, found = plan.scenario, []
    name = getattr(scenario.workload, "collective", None) or ""
    if too_short:
        found.append(
            f"On {', '.join(too_short)}, the runs missed rare, long detours, so the slowdown there may be too low. "
            "Raise --phases or --replications."
        )
    if scenario.cluster and scenario.cluster.network is None:
        found.append(NO_NETWORK)
    if name.startswith("halo-") and (sides := grid(scenario.cores, int(name[5])))[-1] > 4 * sides[0]:
        found.append(f"{scenario.cores:,} ranks make the uneven grid {' x '.join(map(str, sides))}. Try another count.")
    return found
