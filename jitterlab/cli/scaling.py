"""The commands `scale` and `validate`."""

from functools import partial
from typing import Annotated

from typer import Option, Typer

import jitterlab as jl
from jitterlab.cli import options, scenarios
from jitterlab.cli.reporting import check_requirements, reporting

commands = Typer()

_COLLECTIVES = "barrier (the default), allreduce, allreduce-ring, broadcast, reduce, halo-1d, halo-2d or halo-3d."
_NETWORK = (
    "LogGOPS parameters in ns and bytes, or a preset: loggopsim, alps, aws-hpc, azure-hpc, piz-daint. "
    "Without a scenario: L=2500,o=1500,g=1000,G=6,O=0,S=65535."
)


@commands.command()
@reporting
def scale(
    scenario: options.Scenario = None,
    noise: options.Noise = None,
    measure: options.Measure = None,
    assignments: options.Set = None,
    ranks: Annotated[str | None, Option(metavar="LIST", help="Counts of ranks (default: 1,4,16,...,4096).")] = None,
    phases: Annotated[int | None, Option(metavar="N", help="Phases in the program (without a scenario: 100).")] = None,
    work: Annotated[str | None, Option(metavar="TIME", help="A rank's work in each phase (1ms).")] = None,
    collective: Annotated[str | None, Option(metavar="NAME", help=_COLLECTIVES)] = None,
    size: Annotated[str | None, Option(metavar="BYTES", help="Each message's size (8B; a barrier's 1B).")] = None,
    network: Annotated[str | None, Option(metavar="SPEC", help=_NETWORK)] = None,
    replications: Annotated[
        int | None, Option(metavar="N", help="Runs at each count (10, or as the noise needs).")
    ] = None,
    what_if: Annotated[bool, Option("--what-if", help="Rank the sources and the usual remedies.")] = False,
    map_work: Annotated[
        str | None, Option("--map", metavar="TIMES", help="Also map the slowdown over these phase lengths.")
    ] = None,
    export_goal: Annotated[str | None, Option(metavar="FILE", help="Write the largest program as GOAL.")] = None,
    goal: Annotated[str | None, Option(metavar="FILE", help="Run this GOAL schedule as the program.")] = None,
    rules: Annotated[str, options.choice("default|loggopsim", "The timing rules for --goal.")] = "default",
    offsets: Annotated[str | None, Option(metavar="NS,NS,...", help="Each rank's place in the trace.")] = None,
    seed: options.Seed = None,
    format: options.Format = None,
    unit: options.Unit = None,
    threshold: options.Threshold = None,
) -> "jl.Result":
    """Predict what one node's noise costs a program on many ranks."""
    from jitterlab.predict.scale import Options, cluster_scenario, ignored_keys, only_noise, prepare

    prepared = partial(
        prepare,
        program={"phases": phases, "work": work, "collective": collective, "size": size},
        options=Options(ranks, network, replications, what_if, map_work, export_goal, goal, rules, offsets),
    )
    given = only_noise(quiet=goal is not None) if scenario is None else scenarios.load(scenario)
    chosen = scenarios.customise(
        given,
        prepared,
        partial(jl.scale, ranks=None if goal else 1, goal=goal, rules=rules),
        shape=cluster_scenario,
        noise=noise,
        measure=measure,
        assignments=assignments,
        seed=seed,
        format=format,
        unit=unit,
        threshold=threshold,
    )
    result = prepared(chosen)()
    result.warnings += ignored_keys(given)
    return result


@commands.command()
@reporting
def validate(
    duration: Annotated[str, Option(metavar="TIME", help="Roughly how long to take.")] = "50s",
    cpus: Annotated[str | None, Option(metavar="LIST", help="The CPUs (default: the first 8 allowed).")] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed.")] = 1,
) -> "jl.Result":
    """Set predictions beside a real barrier program on this machine."""
    from jitterlab.predict.validate import SUMMARY_KEYS

    check_requirements(lambda: dict.fromkeys(SUMMARY_KEYS, 0))
    return jl.validate(duration, cpus=cpus, seed=seed)
