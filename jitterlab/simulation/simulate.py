"""Run a scenario's replications."""

from collections.abc import Callable, Sequence
from functools import partial

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import has_plug_in
from jitterlab.display.result import Result
from jitterlab.simulation import report
from jitterlab.simulation.history import History, Window, counters_for, parse_interval
from jitterlab.simulation.plan import Engine, Plan
from jitterlab.simulation.recorders import Digest, require_room
from jitterlab.simulation.replications import Variant, replicate
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.tracing import Tracer

_SHORT_RUN = 1e8  # in the steps of `Plan.cost`


@guard.guarding()
def simulate(
    scenario: Scenario | files.PathLike | None = None,
    *,
    engine: Engine = "auto",
    what_if: bool = False,
    timeline: files.PathLike | None = None,
    window: str | Sequence[object] | None = None,
    window_cores: object = None,
    interval: object = None,
) -> Result:
    """Simulate a scenario, a scenario file or the default preset, and compare it with its ideal run.

    `what_if` adds the slowdown with each source removed in turn, on the same draws. `timeline` is a file
    for a Perfetto trace of the first replication. `window`, such as "10ms:20ms" or a pair of times, and `window_cores`
    choose what the plot "timeline" shows of it. `interval` adds its ledger in each such time, as the table and plot
    "intervals". These four need the event engine.
    """
    options = {"timeline": timeline, "window": window, "window_cores": window_cores, "interval": interval}
    return prepare(scenario, engine=engine, what_if=what_if, **options)()  # type: ignore[arg-type]


def prepare(
    scenario: object,
    *,
    engine: str,
    what_if: bool,
    timeline: files.PathLike | None = None,
    window: object = None,
    window_cores: object = None,
    interval: object = None,
) -> Callable[[], Result]:
    """Refuse all that `simulate` can refuse without running, and return the rest of its work."""
    over_time = any(option is not None for option in (timeline, window, window_cores, interval))
    if over_time and engine == "arrays":
        raise InputError("The array engine keeps no timeline. Use the engine auto.")
    plan = Plan(as_scenario(scenario), "events" if over_time and engine == "auto" else engine)
    variants = without_each_source(plan) if what_if else {}
    chosen = Window.parse(*_ends_of(window), window_cores, plan.board.cores)
    counters = None if interval is None else counters_for(plan, parse_interval(interval))
    if counters:
        counters.require_room(plan.time_ns)
    if timeline is not None:
        files.require_writable(timeline, report.inputs(plan), option="--timeline")
        require_room(2 * plan.steps)

    def run() -> Result:
        recorder, tracer = chosen.recorder(plan.board.warm_up_ns), None if timeline is None else Tracer()
        digest = Digest() if plan.engine == "events" and has_plug_in(plan.scenario) else None
        # Listening would slow a short run by a tenth, and one that surely repeats itself can be run again.
        keeps = digest or over_time or plan.cost > _SHORT_RUN or report.inputs(plan)
        plan.first_observers = [each.attach for each in (keeps and recorder, tracer, digest, counters) if each]
        runs = replicate(plan, variants)
        if tracer and timeline is not None:
            tracer.write(timeline)
        result, first = report.describe(plan, runs, what_if), runs.noisy[0]
        history = History(plan.scenario, plan.board.cores, first.runtime, recorder.spans, chosen, counters)
        history.digest = digest.value if digest else None
        history.stolen = first.stolen.tolist() if plan.engine == "arrays" else None
        history.is_saved = plan.engine == "events"
        history.add_to(result)
        return result

    return run


def _ends_of(window: object) -> tuple[object, object]:
    ends = [end.strip() or None for end in window.split(":")] if isinstance(window, str) else window
    if ends is None:
        return None, None
    if not isinstance(ends, Sequence) or len(ends) != 2:
        raise InputError(f"window: {shown(window)} is not a start and an end. Write it like 10ms:20ms.")
    return ends[0], ends[1]


def as_scenario(scenario: object) -> Scenario:
    """Return the scenario itself, the one in a file, or for None the default preset."""
    if scenario is None:
        return Scenario.preset()
    if isinstance(scenario, Scenario):
        return scenario
    if isinstance(scenario, str) or hasattr(scenario, "__fspath__"):
        return Scenario.load(scenario)
    raise InputError(f"{shown(scenario)} is not a scenario. Give a Scenario or the path of a TOML file.")


def without_each_source(plan: Plan) -> dict[tuple[str, str], Variant]:
    """Return the variants of `what_if`."""
    if getattr(plan.runner, "rules", None) == "loggopsim":
        raise InputError("LogGOPSim's rules know one trace and no sources, so --what-if needs the default rules.")
    return {("source", name): Variant(plan.quickest, partial(plan.noise.without, name)) for name in plan.noise.names}
