"""From one node's noise to its cost on many ranks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitterlab.base import files, guard
from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.limits import MAX_RANKS
from jitterlab.base.units import counted, format_time, parse_option_time
from jitterlab.cluster.collectives import grid
from jitterlab.cluster.goal.loggopsim_noise import only_replay
from jitterlab.cluster.network import parse_network, with_nanoseconds
from jitterlab.display.charts import Axis, Chart, Curves, Heatmap, Series
from jitterlab.display.result import Result
from jitterlab.predict.export import prepare_export
from jitterlab.predict.scale_scenario import cluster_scenario, ignored_keys, replay_of, starting_point
from jitterlab.recordings.formats.reading import Readable
from jitterlab.simulation import report
from jitterlab.simulation.caveats import NO_NETWORK, of_program
from jitterlab.simulation.charts import gain_chart
from jitterlab.simulation.figures import assess
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.replications import replicate
from jitterlab.simulation.scenario import Noise, Scenario
from jitterlab.simulation.simulate import without_each_source
from jitterlab.simulation.unseen import Unseen
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.replay.workload import ProgramReplay

_FLAGS = {"workload.steps": "--phases", "workload.rules": "--rules"}
_RULES = ("default", "loggopsim")
_SCALING_KEYS = ("slowdown", "runtime", "ideal")


def _words(listed: object) -> list[Any]:
    if isinstance(listed, str):
        return [word.strip() for word in listed.split(",")]
    return list(listed) if isinstance(listed, Iterable) else [listed]


def _rank_counts(ranks: object, scenario: Scenario) -> list[int]:
    largest = scenario._ranks
    if ranks is None and (programs := scenario._programs):
        return sorted({size for size in programs.sizes if size < largest} | {largest})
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
    program: Readable | Sequence[Readable] | None = None,
    program_unit: str | None = None,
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

    `program` replaces the phases: an MPI recording or a folder of liballprof traces, a table of step times (in
    `program_unit` if it names none), a list of either at several sizes, or a GOAL schedule. Other `ranks` than its own
    are extrapolated, and `phases` keeps only its first steps. `goal` is a schedule that has no noise unless it is given
    some. For a schedule, `rules` may be "loggopsim". `offsets` fixes each rank's place in the noise, in nanoseconds.
    """
    keys = {"phases": phases, "work": work, "collective": collective, "size": size}
    given, replay = starting_point(source, quiet=goal is not None), replay_of(program, goal, program_unit)
    scenario = cluster_scenario(given if seed is None else given.update({"seed": seed}), replay)
    options = Options(ranks, network, replications, what_if, map_work, export_goal, rules, offsets)
    result = prepare(scenario, keys, options)()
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
    rules: str
    offsets: object


def _for_replay(scenario: Scenario, keys: dict[str, Any], options: Options) -> dict[str, Any]:
    """Return the changes that the options make to a scenario which replays a program."""
    assert isinstance(scenario.workload, ProgramReplay)
    for name in (name for name, value in (("work", keys["work"]), ("map", options.map_work)) if value is not None):
        raise InputError(f"The program has its own work, so --{name} does not apply. Remove it.")
    changes = {
        "workload.steps": keys["phases"],
        "workload.collective": keys["collective"],
        "workload.size": keys["size"],
    }
    changes["workload.rules"] = None if options.rules == "default" else options.rules
    is_quiet_schedule = scenario.workload._files() and not scenario._noise_model().names
    if is_quiet_schedule or "loggopsim" in (options.rules, scenario.workload.rules):
        is_named = "replications" in scenario.model_fields_set
        changes["replications"] = options.replications or (None if is_named else 1)
    if options.offsets is not None:
        words = [word for each in _words(options.offsets) for word in str(each).split()]
        places = [parse_option_time("offsets", with_nanoseconds(word)) for word in words]
        if len(places) != scenario._ranks or _rank_counts(options.ranks, scenario) != [scenario._ranks]:
            has = f"the program has {counted(scenario._ranks, 'rank')}"
            raise InputError(f"offsets: there are {len(places):,}, and {has}. Give one for each, and no other --ranks.")
        name, _ = only_replay(scenario._noise_model(), "--offsets")
        each_cpu = [place for place in places for _ in range(scenario.cores // scenario._ranks)]
        changes |= {dotted("noise", name, "offsets"): each_cpu, "replications": 1}
    return changes


def _for_phases(scenario: Scenario, keys: dict[str, Any], options: Options) -> dict[str, Any]:
    if options.rules != "default" or options.offsets is not None:
        raise InputError(
            "--rules and --offsets apply to a GOAL schedule. Name one with --goal; --export-goal writes one."
        )
    if type(scenario.workload) is not Phases or scenario.workload.threads is not None:
        raise InputError(
            "Scaling needs a phases workload with one thread a rank, or an MPI program. Use that kind, without "
            "`threads`, or give --program."
        )
    if scenario.workload.duration is not None or scenario.workload.tasks:
        raise InputError("Scaling takes no fixed duration and no background tasks. Remove them from the workload.")
    return {f"workload.{key}": value for key, value in keys.items()}


def prepare(scenario: Scenario, keys: dict[str, Any], options: Options) -> Callable[[], Result]:
    """Refuse all that `scale` can refuse without running, and return the rest of its work."""
    assert scenario.cluster is not None
    ranks, network, replications, what_if, map_work, export_goal, rules, _ = options
    if rules not in _RULES:
        raise InputError(f"{shown(rules)} is not a set of rules. {suggest(rules, _RULES, 'rules')}")
    changes: dict[str, Any] = {"replications": replications}
    if network is not None:
        changes["cluster.network"] = parse_network(network, scenario.cluster.network)
    changes |= (_for_replay if scenario.workload._passes_messages else _for_phases)(scenario, keys, options)
    try:
        scenario = scenario.update({key: value for key, value in changes.items() if value is not None})
    except ConfigError as error:
        if changes.get(error.path) is None or error.path not in _FLAGS:
            raise
        raise ConfigError(_FLAGS[error.path], error.problem) from None
    works = [] if map_work is None else sorted({parse_option_time("map", word) for word in _words(map_work)})
    counts = _rank_counts(ranks, scenario)
    scenario = scenario.update({"cluster.ranks": max(counts[-1], scenario._ranks)})
    for count in counts if (programs := scenario._programs) else ():
        programs.require_size(count)  # type: ignore[union-attr]
    largest = _plan(scenario, counts[-1])
    if what_if:
        without_each_source(largest)
    for work in works[-1:]:
        _plan(scenario, counts[-1], work=work)
    export = None if export_goal is None else prepare_export(largest, export_goal)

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
    rows, found = [], []
    for plan in (_plan(scenario, count) for count in counts[:-1]):
        rows.append(_assess(plan))
        found += of_program(plan) if plan.sized else []
    unbounded = {counted(count, "rank"): unseen for count, (_, unseen) in zip(counts, rows, strict=False)}
    variants, remedies = {}, {}
    if what_if:
        from jitterlab.predict.remedies import usual_remedies, with_notes

        remedies = usual_remedies(largest)
        variants = without_each_source(largest)
        variants |= {("remedy", name): remedy.variant for name, remedy in remedies.items() if remedy.variant}
    result = report.describe(largest, replicate(largest, variants), what_if)
    summaries = [*(summary for summary, _ in rows), result.summary]
    scaling = _figures(summaries, _SCALING_KEYS, ranks=counts)
    if largest.sized:
        scaling["extrapolated"] = [summary["extrapolated"] for summary in summaries]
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
    if largest.sized and len(counts) == 1:  # a curve of one point is not the first plot
        charts = {name: chart for name, chart in (charts | layout.charts).items() if name != "scaling"} | charts
    layout = replace(layout, title="scaling", charts=charts | layout.charts, details=[*layout.details, "sources"])
    found = [
        *result.warnings,
        *found,
        *_warnings(largest, unbounded if result.summary["slowdown_high"] is not None else {}),
    ]
    return Result(
        result.summary | {"ranks": counts[-1]},
        tables | result.tables,
        [each for each in dict.fromkeys(found) if not (what_if and each.startswith("cluster.cores_per_node has no"))],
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
    style: Any = "marked" if len(ranks) > 1 else "points"
    series = [
        Series("slowdown", ranks, scaling["slowdown"], style, scaling["slowdown_low"], scaling["slowdown_high"]),
        Series("share of time stolen", ranks, [stolen or 0] * len(ranks), "reference" if len(ranks) > 1 else style),
    ]
    if "extrapolated" in scaling and scaling["extrapolated"].any():
        own = scaling[~scaling["extrapolated"]]
        series[0] = replace(series[0], name="slowdown, extrapolated")
        series += [Series("at a recorded size", own["ranks"], own["slowdown"], "points")] * bool(len(own))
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
    if plan.sized and len(plan.noise.names) and plan.scenario.replications == 1 and plan.noise.sample:
        found.append("This is one run at random offsets. Use --replications for a mean with an interval.")
    if name.startswith("halo-") and (sides := grid(scenario.cores, int(name[5])))[-1] > 4 * sides[0]:
        found.append(f"{scenario.cores:,} ranks make the uneven grid {' x '.join(map(str, sides))}. Try another count.")
    return found
