"""From one node's noise to its cost on many ranks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base import files, guard
from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_RANKS
from jitterlab.base.units import counted, format_time, parse_option_time
from jitterlab.cluster.collectives import grid
from jitterlab.cluster.network import DEFAULT_PRESET, parse_network
from jitterlab.display.charts import Axis, Chart, Curves, Heatmap, Series
from jitterlab.display.result import Result
from jitterlab.noise.node import USUAL_NODE_CPUS
from jitterlab.simulation import report
from jitterlab.simulation.caveats import NO_NETWORK
from jitterlab.simulation.charts import gain_chart
from jitterlab.simulation.figures import assess
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.replications import replicate
from jitterlab.simulation.scenario import Noise, Scenario
from jitterlab.simulation.simulate import without_each_source
from jitterlab.simulation.unseen import Unseen
from jitterlab.workloads.phases import Phases

_USUAL_RANKS = 4096
_USUAL_PHASES = 100
_NOT_ON_RANKS = ("core_types", "dvfs", "jitter_estimator", "memory", "power", "smt")
_SCALING_KEYS = ("slowdown", "runtime", "ideal")


def only_noise(quiet: bool) -> Scenario:
    """Return what stands in for a scenario: the example noise, unless it is to be `quiet`."""
    return Scenario() if quiet else Scenario.preset().update({"machine": None, "workload": None})


def cluster_scenario(scenario: Scenario) -> Scenario:
    """Return a scenario as a cluster, whose nodes are its machine.

    Without one, its recordings give a node's size. With only noise, it gets the usual program and network.
    """
    for name in (name for name, part in scenario.parts.items() if part.is_enabled()):
        problem = "scaling attaches no parts, so it would ignore this one."
        raise ConfigError(dotted("parts", name), f"{problem} Remove it, or use sweep to vary the cores or ranks.")
    if scenario.cluster is not None:
        return scenario
    given = scenario.machine.to_dict() if scenario.machine else {}
    cluster = {key: value for key, value in given.items() if key.endswith("frequency")} | {"ranks": _USUAL_RANKS}
    for part in (part for part in _NOT_ON_RANKS if getattr(scenario.machine, part, None)):
        problem = "a cluster's ranks are plain cores, so scaling would ignore it."
        raise ConfigError(f"machine.{part}", f"{problem} Remove it, or use sweep to vary machine.cores.")
    is_usual = scenario.cores == USUAL_NODE_CPUS and not ("cores" in given and scenario._noise_model().sample)
    if not is_usual or any(source.cores for source in scenario.noise.values()):
        cluster["cores_per_node"] = scenario.cores
    changes = {"machine": None, "cluster": cluster}
    if not scenario.model_fields_set & {"machine", "workload"}:
        return scenario.update(changes | {"workload.phases": _USUAL_PHASES, "cluster.network.preset": DEFAULT_PRESET})
    return scenario.update(changes)


def ignored_keys(scenario: Scenario) -> list[str]:
    """Warn of the keys of a machine that `cluster_scenario` leaves behind."""
    given = scenario.machine.to_dict() if scenario.machine else {}
    left = sorted(given.keys() - {"cores", "frequency", "work_frequency", *_NOT_ON_RANKS})
    return [f"machine.{key} has no effect on a cluster, whose ranks are plain cores." for key in left]


def _starting_point(source: object, quiet: bool) -> Scenario:
    if source is None or isinstance(source, Scenario):
        return source or only_noise(quiet)
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml":
        return Scenario.load(source)
    return Scenario().with_noise(source)  # type: ignore[arg-type]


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


@guard.guarding()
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
    given = _starting_point(source, quiet=goal is not None)
    scenario = cluster_scenario(given if seed is None else given.update({"seed": seed}))
    options = Options(ranks, network, replications, what_if, map_work, export_goal, goal, rules, offsets)
    result = prepare(scenario, program, options)()
    result.warnings += ignored_keys(given)
    return result


class Options(NamedTuple):
    """The arguments of `scale` that do not describe the phases."""

    ranks: object
    network: object
    replications: int | None
    what_if: bool
    map_work: object
    export_goal: files.PathLike | None
    goal: files.PathLike | None
    rules: str
    offsets: object


def prepare(scenario: Scenario, program: dict[str, Any], options: Options) -> Callable[[], Result]:
    """Refuse all that `scale` can refuse without running, and return the rest of its work."""
    assert scenario.cluster is not None
    ranks, network, replications, what_if, map_work, export_goal, goal, rules, offsets = options
    changes: dict[str, Any] = {"replications": replications}
    if network is not None:
        changes["cluster.network"] = parse_network(network, scenario.cluster.network)
    if goal is not None:
        from jitterlab.predict.schedules import prepare_schedule

        others = program | {"ranks": ranks, "map": map_work, "export-goal": export_goal, "what-if": what_if or None}
        if given := [name for name, value in others.items() if value is not None]:
            raise InputError(f"A GOAL schedule is the whole program, so --{given[0]} does not apply. Remove it.")
        chosen = scenario.update({key: value for key, value in changes.items() if value is not None})
        return prepare_schedule(goal, chosen, rules, None if offsets is None else _words(offsets))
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
    counts = _rank_counts(ranks, scenario.cores)
    scenario = scenario.update({"cluster.ranks": max(counts[-1], scenario.cores)})
    largest = _plan(scenario, counts[-1])
    for work in works[-1:]:
        _plan(scenario, counts[-1], work=work)
    export = None
    if export_goal is not None:
        from jitterlab.predict.schedules import prepare_export

        export = prepare_export(largest, export_goal)

    def run() -> Result:
        if export:
            export()
        return _scale(scenario, largest, counts, what_if, works)

    return run


def _plan(scenario: Scenario, ranks: int, **workload: object) -> Plan:
    changes = {"cluster.ranks": ranks} | {f"workload.{key}": value for key, value in workload.items()}
    if scenario.cluster and scenario.cluster.cores_per_node is None:
        # A source's `cores` are then ranks, which a smaller count may lack.
        for name, source in scenario.noise.items():
            if source.cores and ranks <= source.cores[-1] < scenario.cores:
                left = [core for core in source.cores if core < ranks]
                changes[dotted("noise", name, "cores")] = left or None
                changes[dotted("noise", name, "enabled")] = source.enabled and bool(left)
    return Plan(scenario.update(changes), "arrays")


def _scale(scenario: Scenario, largest: Plan, counts: list[int], what_if: bool, works: Sequence[int]) -> Result:
    rows = [_assess(_plan(scenario, count)) for count in counts[:-1]]
    unbounded = {counted(count, "rank"): unseen for count, (_, unseen) in zip(counts, rows, strict=False)}
    variants, remedies = {}, {}
    if what_if:
        from jitterlab.predict.remedies import usual_remedies, with_notes

        remedies = usual_remedies(largest)
        variants = without_each_source(largest)
        variants |= {("remedy", name): remedy.variant for name, remedy in remedies.items() if remedy.variant}
    result = report.describe(largest, replicate(largest, variants), what_if)
    scaling = _figures([*(summary for summary, _ in rows), result.summary], _SCALING_KEYS, ranks=counts)
    tables, charts = {"scaling": scaling}, {"scaling": _scaling_chart(scaling, result.summary["noise_fraction"])}
    if what_if:
        tables["remedies"] = with_notes(result.tables.pop("remedies"), remedies)
        judged = tables["remedies"].dropna(subset="slowdown")
        if len(judged):
            title = f"Gain from each remedy on {counts[-1]:,} ranks"
            charts["remedies"] = gain_chart(judged, "remedy", title, result.summary["slowdown"])
    if works:
        tables["map"], charts["map"], cells = _map(scenario, counts, works)
        unbounded |= cells
    layout = result._layout
    layout = replace(layout, title="scaling", charts=charts | layout.charts, details=[*layout.details, "sources"])
    return Result(
        result.summary | {"ranks": counts[-1]},
        tables | result.tables,
        [each for each in result.warnings if not (what_if and each.startswith("cluster.cores_per_node has no"))]
        + _warnings(largest, unbounded if result.summary["slowdown_high"] is not None else {}),
        result.provenance | {"ranks": counts},
        result.headline,
        layout,
    )


def _assess(plan: Plan) -> tuple[dict[str, Any], Unseen]:
    return assess(plan, replicate(plan))


def _figures(summaries: Sequence[dict[str, Any]], stems: Sequence[str], **keys: Sequence[int]) -> pd.DataFrame:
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


def _map(scenario: Scenario, counts: list[int], works: Sequence[int]) -> tuple[pd.DataFrame, Chart, dict[str, Unseen]]:
    """Return the table, its chart, and what each cell's runs cannot have met."""
    cells = [(count, work) for work in works for count in counts]
    summaries, unseen = zip(*(_assess(_plan(scenario, count, work=work)) for count, work in cells), strict=True)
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
    names = [f"{counted(count, 'rank')} with {format_time(work)} phases" for count, work in cells]
    return table, chart, dict(zip(names, unseen, strict=True))


def _warnings(plan: Plan, rows: dict[str, Unseen]) -> list[str]:
    scenario, found = plan.scenario, []
    name = getattr(scenario.workload, "collective", None) or ""
    if unbounded := {row: unseen for row, unseen in rows.items() if unseen.reason}:
        fix = max(unbounded.values(), key=lambda unseen: unseen.record_ns or 0).fix
        found.append(f"The slowdown on {'; '.join(unbounded)} has no upper bound. For one, {fix}.")
    if scenario.cluster and scenario.cluster.network is None:
        found.append(NO_NETWORK)
    if name.startswith("halo-") and (sides := grid(scenario.cores, int(name[5])))[-1] > 4 * sides[0]:
        found.append(f"{scenario.cores:,} ranks make the uneven grid {' x '.join(map(str, sides))}. Try another count.")
    return found
