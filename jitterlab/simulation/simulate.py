"""Run a scenario's replications."""

from collections.abc import Callable
from functools import partial

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, shown
from jitterlab.display.result import Result
from jitterlab.engine.report import Outcome
from jitterlab.simulation import report
from jitterlab.simulation.plan import Engine, Plan
from jitterlab.simulation.replications import Variant, replicate
from jitterlab.simulation.scenario import Scenario


@guard.guarding()
def simulate(
    scenario: Scenario | files.PathLike | None = None,
    *,
    engine: Engine = "auto",
    what_if: bool = False,
    timeline: files.PathLike | None = None,
) -> Result:
    """Simulate a scenario, a scenario file or the default preset, and compare it with its ideal run.

    `what_if` adds the slowdown with each source removed in turn, on the same draws. `timeline` is a file
    for a Perfetto trace of the first replication, which needs the event engine.
    """
    return prepare(scenario, engine=engine, what_if=what_if, timeline=timeline)()


def prepare(scenario: object, *, engine: str, what_if: bool, timeline: files.PathLike | None) -> Callable[[], Result]:
    """Refuse all that `simulate` can refuse without running, and return the rest of its work."""
    if timeline is not None and engine == "arrays":
        raise InputError("The array engine keeps no timeline. Use the engine auto.")
    plan = Plan(as_scenario(scenario), "events" if timeline is not None and engine == "auto" else engine)
    if timeline is not None:
        from jitterlab.simulation import tracing

        files.require_writable(timeline, report.inputs(plan), option="--timeline")
        tracing.require_room(2 * plan.steps)

    def run() -> Result:
        first = None if timeline is None else _traced(plan, timeline)
        return report.describe(plan, replicate(plan, without_each_source(plan) if what_if else {}, first), what_if)

    return run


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
    return {("source", name): Variant(plan.quickest, partial(plan.noise.without, name)) for name in plan.noise.names}


def _traced(plan: Plan, path: files.PathLike) -> Outcome:
    from jitterlab.simulation import tracing

    tracer = tracing.Tracer(plan.scenario.cores, plan.noise.names)
    outcome = plan.run(1, observers=[tracer.attach])
    tracer.write(path, outcome.runtime)
    return outcome
