"""The cost of noise to a GOAL schedule."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base import files, intervals
from jitterlab.base.distributions import Constant
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.intervals import columns
from jitterlab.base.limits import MAX_TEXT_BYTES
from jitterlab.base.progress import progress
from jitterlab.base.streams import Streams, below, fold
from jitterlab.base.threads import host_threads, thread_map
from jitterlab.base.units import counted, format_percent, format_time, parse_option_time
from jitterlab.cluster.collectives import collective
from jitterlab.cluster.goal import default_rules, loggopsim_rules
from jitterlab.cluster.goal.parser import CALC
from jitterlab.cluster.goal.schedule import Schedule
from jitterlab.cluster.goal.writer import write_goal
from jitterlab.cluster.network import Costs, Network, with_nanoseconds
from jitterlab.display.charts import Axis, Curves, Series
from jitterlab.display.result import Layout, Result
from jitterlab.engine.report import Outcome
from jitterlab.noise.halves import Half
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.replay import Replay
from jitterlab.noise.timeline import Times
from jitterlab.recordings.recording import digests
from jitterlab.simulation import report
from jitterlab.simulation.caveats import EXAMPLE_NOISE, NO_NETWORK
from jitterlab.simulation.figures import with_unseen
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan, message_size
from jitterlab.simulation.replications import halves_for, runs_a_half, usual_count, with_halves
from jitterlab.simulation.sampling_error import summary_of, tables_of
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.unseen import Program, Unseen
from jitterlab.workloads.phases import Phases

_OPERATIONS_AT_ONCE = 2**25
_STEPS_TO_START, _STEPS_AN_OPERATION = 100_000, 20
_RULES = ("default", "loggopsim")
_Run = Callable[[Streams | None, Half], Times]  # each rank's finish; None asks for the run without noise


def prepare_export(plan: Plan, path: files.PathLike) -> Callable[[], None]:
    """Refuse a program that cannot be written as GOAL text, or return what writes it."""
    files.require_writable(path, report.inputs(plan), option="--export-goal")
    workload, ranks = plan.scenario.workload, plan.scenario.cores
    if not (isinstance(workload, Phases) and isinstance(workload.work, Constant) and plan.messaging):
        raise InputError("Only phases of constant work on a network can be written as GOAL. Give --work and --network.")
    if 100 * workload.phases * (plan.messaging.messages + ranks) > 16 * MAX_TEXT_BYTES:
        raise InputError("That schedule would take over 16 GiB as text. Export fewer ranks or phases.")
    pattern = collective(workload.collective or "barrier", ranks)
    work_ns = int(workload.work.value * plan.scenario._machine._work_factor + 0.5)
    return partial(write_goal, path, pattern, ranks, workload.phases, work_ns, message_size(workload))


def _only_replay(scenario: Scenario, needed_by: str) -> tuple[str, Replay]:
    enabled = [(name, source) for name, source in scenario.noise.items() if source.enabled]
    if len(enabled) != 1 or not isinstance(enabled[0][1], Replay):
        raise InputError(f"{needed_by} needs noise that is one recording. Name it with --noise.")
    return enabled[0][0], enabled[0][1]


def _under_default_rules(
    schedule: Schedule, costs: Costs, scenario: Scenario, offsets: list[int] | None
) -> tuple[_Run, NoiseModel]:
    graph, sources = schedule.graph, dict(scenario.noise)
    if offsets is not None:
        name, replay = _only_replay(scenario, "--offsets")
        sources[name] = Replay.of(
            replay.to_dict() | {"offsets": [offset for offset in offsets for _ in range(graph.cpus)]}
        )
    node_width = scenario.cluster.cores_per_node if scenario.cluster else None
    noise, silence = NoiseModel(sources, graph.ranks * graph.cpus, node_width), NoiseModel({}, graph.ranks * graph.cpus)
    if noise.mean_delay_ns:
        raise InputError("A GOAL schedule has no phases, so a per-phase source cannot apply. Disable it.")

    halves = cache(noise.half)

    def run(streams: Streams | None, half: Half) -> Times:
        emitters = halves(half).emitters(streams) if streams else silence.emitters(Streams(0, 0))
        return default_rules.run(schedule, costs, emitters, len(noise.names))

    return run, noise


def _under_loggopsim_rules(
    schedule: Schedule, costs: Costs, scenario: Scenario, offsets: list[int] | None
) -> tuple[_Run, NoiseModel]:
    ranks, nothing = schedule.graph.ranks, np.zeros(0, np.int64)
    silence = loggopsim_rules.Trace.of(nothing, nothing, nothing)
    noise = NoiseModel(scenario.noise, ranks, 1)
    if not noise.names and offsets is None:
        return lambda streams, half: loggopsim_rules.run(schedule, costs, silence), noise
    _, replay = _only_replay(scenario, "--rules loggopsim")
    recording = noise.recordings[0]
    if len(noise.recordings) > 1 or len(recording.cpus) > 1 or not recording.timed or replay.cores or replay.without:
        raise InputError(
            "LogGOPSim's rules take one whole trace of one CPU, with start times. "
            "Measure with --cpus N, or use the default rules."
        )
    starts, durations = recording.event_column("start_ns"), recording.event_column("duration_ns")
    if not starts.any():
        raise InputError(
            f"{recording.name} has no length under LogGOPSim's rules, which end it at its last start. Record longer."
        )

    def run(streams: Streams | None, half: Half) -> Times:
        kept, own = half.cut(starts, recording.span_ns or 0)
        if streams is None or not own.any():
            return loggopsim_rules.run(schedule, costs, silence)
        key, length = streams.key("loggopsim offsets"), int(own[-1])
        places = offsets or [below(fold(key, 0 if replay.aligned else rank), length) for rank in range(ranks)]
        trace = loggopsim_rules.Trace.of(own, durations[kept], np.array(places, np.int64))
        return loggopsim_rules.run(schedule, costs, trace)

    return run, noise


def _network(scenario: Scenario) -> Network:
    return (scenario.cluster.network if scenario.cluster else None) or Network()


def _workers(schedule: Schedule) -> int:
    """Runs side by side each have their own state, so large schedules get few."""
    return min(host_threads(), max(_OPERATIONS_AT_ONCE // (len(schedule.graph.operations) + 1), 1))


def prepare_schedule(
    path: files.PathLike, scenario: Scenario, rules: str, offsets: Sequence[object] | None
) -> Callable[[], Result]:
    """Check a schedule against a scenario's network and noise, and return what runs it."""
    if rules not in _RULES:
        raise InputError(f"{shown(rules)} is not a set of rules. {suggest(rules, _RULES, 'rules')}")
    schedule = Schedule(path)
    ranks = schedule.graph.ranks
    places: list[int] | None = None
    if offsets is not None:
        places = [
            parse_option_time("offsets", with_nanoseconds(word)) for words in offsets for word in str(words).split()
        ]
        if len(places) != ranks:
            raise InputError(
                f"offsets: there are {len(places):,}, and {path} has {counted(ranks, 'rank')}. Give one for each."
            )
    prepare = _under_default_rules if rules == "default" else _under_loggopsim_rules
    run, noise = prepare(schedule, _network(scenario)._costs(), scenario, places)
    return lambda: _describe(
        schedule, scenario, rules, places, noise, _runs(schedule, scenario, rules, places, run, noise)
    )


def _runs(
    schedule: Schedule, scenario: Scenario, rules: str, offsets: list[int] | None, run: _Run, noise: NoiseModel
) -> Runs:
    """Each outcome's one finding is when each rank finished. LogGOPSim's rules run once unless told, as it does."""

    def outcomes(jobs: list[tuple[Streams | None, Half]]) -> list[Outcome]:
        found = []
        label = f"Running {counted(schedule.graph.ranks, 'rank')}"
        with progress(label, len(jobs)) as advance, thread_map(_workers(schedule)) as mapper:
            for finish in mapper(lambda job: run(*job), jobs):
                found.append(Outcome(int(finish.max()), np.zeros(0), findings={"finish": finish}))
                advance(len(found))
        return found

    def replications(numbers: range, halves: Sequence[Half] = (Half(),)) -> list[tuple[Streams | None, Half]]:
        return [(Streams(scenario.seed, number), half) for half in halves for number in numbers]

    is_named, count = "replications" in scenario.model_fields_set, scenario.replications
    if not noise.names or offsets is not None or (rules != "default" and not is_named):
        count = 1
    ideal, *noisy = outcomes([(None, Half()), *replications(range(1, count + 1 if noise.names else 1))])
    cost = _STEPS_TO_START + _STEPS_AN_OPERATION * len(schedule.graph.operations)
    if noise.sample and count > 1:
        count = count if is_named else usual_count(noise, count, ideal.runtime, cost)
        noisy += outcomes(replications(range(len(noisy) + 1, count + 1)))
    runtime = float(np.mean([one.runtime for one in noisy or [ideal]]))
    parts, each = halves_for(noise, count, runtime, cost), runs_a_half(noise, count, runtime, cost)
    runs = Runs(list(range(1, count + 1)), noisy or [ideal], [ideal] * count)
    on_halves = outcomes(replications(range(1, each + 1), parts))
    halves = [
        Runs(runs.numbers[:each], on_halves[each * place :][:each], [ideal] * each) for place in range(len(parts))
    ]
    return with_halves(runs, halves, noise, _summary(runs)["slowdown"], _summary(runs)["slowdown_high"])


def _summary(runs: Runs) -> dict[str, Any]:
    runtimes, ideal = ([run.runtime for run in each] for each in (runs.noisy, runs.ideal))
    summary = columns("runtime_ns", intervals.mean(runtimes)) | {"ideal_ns": ideal[0]}
    return summary | columns("slowdown", intervals.excess_ratio(runtimes, ideal))


def _ranks(runs: Runs) -> dict[str, pd.DataFrame]:
    ideal, finishes = runs.ideal[0].findings["finish"], intervals.mean([run.findings["finish"] for run in runs.noisy])
    return {"ranks": pd.DataFrame({"rank": range(len(ideal))} | columns("finish_ns", finishes) | {"ideal_ns": ideal})}


def _program(schedule: Schedule) -> Program:
    """A phase is taken to be one calc of average length on each rank."""
    operations = schedule.graph.operations
    calcs = operations["size"][operations["kind"] == CALC]
    return Program(True, calcs.sum(dtype=float) / max(len(calcs) / schedule.graph.ranks, 1))


def _describe(
    schedule: Schedule, scenario: Scenario, rules: str, offsets: list[int] | None, noise: NoiseModel, runs: Runs
) -> Result:
    ranks, count, ideal = schedule.graph.ranks, len(runs.noisy), runs.ideal[0].findings["finish"]
    summary, unseen = summary_of(runs, _summary), Unseen()
    if offsets is None:
        summary, unseen = with_unseen(summary, noise, _program(schedule))
    table, runtimes = tables_of(runs, _ranks)["ranks"], [run.runtime for run in runs.noisy]
    if count == 1:  # one run's times are whole, and may have more digits than a float
        summary["runtime_ns"], table["finish_ns"] = runtimes[0], runs.noisy[0].findings["finish"]
    summary = {key: np.asarray(value).item() for key, value in summary.items()}
    summary |= {"ranks": ranks, "operations": len(schedule.graph.operations), "rules": rules, "replications": count}
    summary |= report.of_recordings(noise, unseen)

    headline = f"The schedule takes {format_time(summary['runtime_ns'])} on {counted(ranks, 'rank')}"
    if not noise.names:
        headline += ", without noise"
    elif ideal.any():
        headline += f", {format_percent(summary['slowdown'])} longer than undisturbed"
        headline += report.interval_text(summary["slowdown_low"], summary["slowdown_high"], unseen)
    warnings = unseen.warnings + schedule.warnings + noise.warnings
    if scenario.example_noise:
        warnings.append(EXAMPLE_NOISE)
    if scenario.cluster and scenario.cluster.network is None:
        warnings.append(NO_NETWORK)
    if noise.names and offsets is None and count == 1:
        warnings.append("This is one run at random offsets. Use --replications for a mean with an interval.")
    series = [Series("with noise", table["rank"], table["finish_ns"], "points")] * bool(noise.names)
    series += [Series("undisturbed", table["rank"], ideal, "reference" if noise.names and len(table) > 1 else "points")]
    chart = Curves("When each rank finishes", Axis("rank", "count"), Axis("finish time", "time"), series)
    config = {
        "network": _network(scenario).to_dict(defaults=True),
        "noise": scenario.to_dict(defaults=True)["noise"],
        "offsets_ns": offsets,
    }
    provenance = {
        "seed": scenario.seed,
        "config": config,
        "inputs": {schedule.path: schedule.digest} | digests(noise.recordings),
    }
    tables = {
        "ranks": table,
        "replications": pd.DataFrame({"replication": range(1, count + 1), "runtime_ns": runtimes}),
    }
    return Result(
        summary,
        tables,
        warnings,
        provenance,
        f"{headline}.",
        Layout("GOAL schedule", {"ranks": chart}, details=["replications"]),
    )
